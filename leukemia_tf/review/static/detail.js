// One cell enlarged, beside its field and its most similar confirmed cells.

import { $, NONE, ask, caption, element, inTurn, picture, tile } from "./shared.js";

const dialog = $("#detail"), field = $("#field");
let shown = null;

export const enlarged = () => (dialog.open ? shown.cell : null);

export async function enlarge(id) {
  shown = await ask(`cells/${id}`);
  dialog.querySelector("h2").textContent = `${shown.cell.image}: ${caption(shown.cell)}`;
  $("#large").src = picture("large", shown.cell);
  $("#similar").replaceChildren(...(shown.similar.length ? shown.similar.map(tile) : ["None yet."]));
  $("#field-side").hidden = !shown.cell.box;
  if (shown.cell.box) field.firstChild.src = picture("field", shown.cell);
  field.firstChild.style.width = `min(${(52 * shown.size[0]) / shown.size[1]}vh, 40rem, 50vw)`;
  field.replaceChildren(field.firstChild, ...shown.field.map(outline));
  if (!dialog.open) dialog.showModal();
}

function outline(cell) {
  const className = `${cell.label === NONE ? "" : "confirmed"} ${cell.id === shown.cell.id ? "current" : ""}`;
  return place(element("div", { className, title: caption(cell), cell }), cell.box);
}

function place(box, [x0, y0, x1, y1]) {
  const [width, height] = shown.size.map((side) => side / 100);
  const edges = { left: x0 / width, top: y0 / height, width: (x1 - x0) / width, height: (y1 - y0) / height };
  for (const [name, value] of Object.entries(edges)) box.style[name] = `${value}%`;
  return box;
}

async function setBox(id, box, isNew) {
  await enlarge((await ask("box", [], { id, box: box && box.map(Math.round), new: isNew })).id);
}

export async function nudge(across, down, sizing) {
  const { id, box } = shown.cell;
  if (!box) return;
  const step = Math.max(1, (box[2] - box[0]) / 10);
  await setBox(id, box.map((value, at) => value + (sizing && at < 2 ? 0 : step * (at % 2 ? down : across))));
}

export const boxKeys = {
  b: () => shown.cell.box && setBox(shown.cell.id, shown.cell.box.map((value, at) => {
    const side = shown.cell.box[2] - shown.cell.box[0];
    return value + (at % 2 ? 0 : shown.cell.box[2] + side < shown.size[0] ? side : -side);
  }), true),
  delete: () => shown.cell.box && setBox(shown.cell.id, null),
  n: () => {
    const at = shown.field.findIndex((cell) => cell.id === shown.cell.id);
    return shown.field.length && enlarge(shown.field[(at + 1) % shown.field.length].id);
  },
};

field.addEventListener("pointerdown", (down) => {
  const scale = shown.size[0] / field.clientWidth, corner = field.getBoundingClientRect();
  const point = (event) => [(event.clientX - corner.left) * scale, (event.clientY - corner.top) * scale];
  const [x, y] = point(down), cell = down.target.cell;
  const dragged = cell ? down.target : field.appendChild(element("div", { className: "current" }));
  const boxAt = (event) => {
    const [toX, toY] = point(event);
    if (cell) return cell.box.map((value, at) => value + (at % 2 ? toY - y : toX - x));
    return [Math.min(x, toX), Math.min(y, toY), Math.max(x, toX), Math.max(y, toY)];
  };
  field.setPointerCapture(down.pointerId);
  field.onpointermove = (event) => place(dragged, boxAt(event));
  field.onpointerup = (up) => {
    field.onpointermove = field.onpointerup = null;
    const id = (cell ?? shown.cell).id, isClick = Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) < 4;
    inTurn(() => (isClick ? enlarge(id) : setBox(id, boxAt(up), !cell)));
  };
});
