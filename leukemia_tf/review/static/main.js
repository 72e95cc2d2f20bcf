// What each key and button does.

import { boxKeys, enlarge, enlarged, nudge } from "./detail.js";
import * as gallery from "./gallery.js";
import { $, NONE, NOT_A_CELL, address, ask, className, inTurn, page, say } from "./shared.js";
import { groups, showState, waiting } from "./sidebar.js";

const PAGE = 48;
const ARROWS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };
let total = 0, timer;

async function refreshState() {
  const state = await ask("state", [["patient", page.patient]]);
  const isNews = JSON.stringify(state) !== JSON.stringify(page.state);
  page.state = state;
  if (isNews) showState();
  if (state.fault) say(state.fault);
  clearTimeout(timer);
  timer = setTimeout(() => inTurn(poll), state.settled ? 2000 : 250);
  return isNews;
}

async function poll() {
  if ((await refreshState()) && !page.cells.length && !$("dialog[open]")) await openPage({}, true);
}

// With `onward`, an empty class gives way to the next one that has cells to review.
async function openPage(changes, onward) {
  Object.assign(page, { start: 0 }, changes);
  await refreshState();
  if (onward && page.view === "suggested" && page.state.settled && !groups().some((each) => waiting(each.id))) {
    page.view = page.state.counts.disputed ? "disputed" : "confirmed";
  }
  const ids = groups().map((each) => each.id), at = ids.indexOf(page.group);
  if (at < 0 || (onward && page.view === "suggested" && !waiting(page.group))) {
    page.group = [...ids.slice(at + 1), ...ids].find(waiting) ?? ids[Math.max(at, 0)];
  }
  const query = ["view", "group", "patient", "start"].map((name) => [name, page[name]]);
  ({ cells: page.cells, total } = await ask("cells", query));
  $("#title").textContent = page.view === "disputed" ? "Labels that the run disputes" : className(page.group);
  $("#place").textContent = total ? `${page.start + 1}–${page.start + page.cells.length} of ${total}` : "";
  $("#accept").disabled = page.view !== "suggested" || page.group === NONE || !total;
  for (const button of $("#views").children) button.ariaPressed = button.dataset.view === page.view;
  showState();
  gallery.showCells(true);
}

// The cells keep their places, and the suggestions that were seen.
async function refreshCells() {
  await refreshState();
  if (!page.cells.length) return openPage({}, true);
  const { cells } = await ask("cells", page.cells.map((cell) => ["id", cell.id]));
  page.cells = cells.map((cell, at) => ({ ...cell, suggested: page.cells[at].suggested, confidence: page.cells[at].confidence }));
  gallery.showCells(false);
  if (enlarged()) await enlarge(enlarged().id);
}

async function label(id) {
  const cells = enlarged() ? [enlarged()] : gallery.takeSelection();
  await ask("label", [], { cells: cells.map((cell) => [cell.id, id, cell.suggested]) });
  await refreshCells();
}

async function accept() {
  if ($("#accept").disabled) return;
  const rest = page.cells.filter((cell) => cell.label === NONE && cell.shown);
  await ask("label", [], { cells: rest.map((cell) => [cell.id, cell.suggested, cell.suggested]), only_new: true });
  // The next page should already know what this one taught.
  for (let tries = 0; tries < 10 && (await refreshState(), !page.state.settled); tries++) {
    await new Promise((resolve) => setTimeout(resolve, 40));
  }
  await openPage({}, true);
}

async function history(direction) {
  await ask(direction, [], {});
  await refreshCells();
  // What came back lies on another page.
  if (page.view === "suggested" && !enlarged() && page.cells.every((cell) => cell.label === NONE)) await openPage({});
}

function turn(pages) {
  const done = page.view === "suggested" && pages > 0 ? page.cells.filter((cell) => cell.label !== NONE).length : 0;
  const start = page.start + pages * PAGE - done;
  return openPage({ start: start < total - done ? Math.max(start, 0) : 0 });
}

const after = (values, value, step = 1) => values.at((values.indexOf(value) + step) % values.length);
const nextGroup = (step) => openPage({ group: after(groups().map((each) => each.id), page.group, step) });

function askName(id) {
  if (id <= NOT_A_CELL) return;
  const dialog = $("#naming"), input = dialog.querySelector("input");
  dialog.querySelector("span").textContent = id ? "New name" : "New class";
  input.value = id ? className(id) : "";
  const save = () => inTurn(async () => {
    dialog.close();
    await ask("class", [], { name: input.value, id });
    await refreshCells();
  });
  dialog.querySelector("button").onclick = save;
  input.onkeydown = (event) => event.key === "Enter" && (event.preventDefault(), save());
  dialog.showModal();
  input.select();
}

const anywhere = { u: () => label(NONE), z: () => history("undo"), y: () => history("redo") };
const inGallery = {
  a: accept,
  " ": gallery.toggle,
  escape: () => gallery.selectAll(false),
  enter: () => gallery.current() && enlarge(gallery.current().id),
  "[": () => nextGroup(-1),
  "]": () => nextGroup(1),
  ",": () => turn(-1),
  ".": () => turn(1),
  c: () => askName(),
  r: () => askName(page.group),
  v: () => openPage({ view: after([...$("#views").querySelectorAll(":not([hidden])")].map((each) => each.dataset.view), page.view) }),
  p: () => openPage({ patient: after([-1, ...page.state.patients.keys()], page.patient) }, true),
  "?": () => $("#help").showModal(),
};

function jobFor(event) {
  const key = event.key.toLowerCase(), isControl = event.target.matches("button, a, summary");
  if (!page.state || event.altKey || event.target.matches("input, select") || $("dialog[open]:not(#detail)")) return;
  if (event.ctrlKey || event.metaKey) {
    return { a: () => gallery.selectAll(true), y: anywhere.y, z: event.shiftKey ? anywhere.y : anywhere.z }[key];
  }
  if (isControl && (key === " " || key === "enter")) return;
  if (ARROWS[key]) return () => (enlarged() ? nudge : gallery.move)(...ARROWS[key], event.shiftKey);
  const group = groups().find((each) => each.key === key);
  return group ? () => label(group.id) : { ...anywhere, ...(enlarged() ? boxKeys : inGallery) }[key];
}

function run(job) {
  say("");
  inTurn(job);
}

document.addEventListener("keydown", (event) => {
  const job = jobFor(event);
  if (!job) return;
  event.preventDefault();
  run(job);
});
const buttons = {
  undo: anywhere.z, redo: anywhere.y, accept, previous: inGallery[","], next: inGallery["."], print: () => window.print(),
  "add-class": inGallery.c, "rename-class": inGallery.r, "open-help": inGallery["?"], "open-export": () => $("#export").showModal(),
};
for (const [id, job] of Object.entries(buttons)) $(`#${id}`).onclick = () => run(job);
for (const button of document.querySelectorAll(".close")) button.onclick = () => button.closest("dialog").close();
for (const link of document.querySelectorAll("[data-form]")) {
  Object.assign(link, { href: address(`export/${link.dataset.form}.zip`), download: `${link.dataset.form}.zip` });
}
$("#views").onclick = (event) => event.target.dataset.view && run(() => openPage({ view: event.target.dataset.view }));
$("#classes tbody").onclick = (event) => run(() => openPage({ group: Number(event.target.closest("tr").dataset.group) }));
$("#patient").onchange = (event) => run(() => openPage({ patient: Number(event.target.value) }, true));
$("#grid").ondblclick = () => run(inGallery.enter);
$("#detail").onclose = () => inTurn(refreshCells);
inTurn(() => openPage({}, true));
