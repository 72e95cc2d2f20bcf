// The server, what the page is showing, and the elements that every part makes.

const token = new URLSearchParams(location.search).get("token");
export const NOT_A_CELL = 0, NONE = -1;
export const page = { state: null, view: "suggested", group: null, patient: -1, start: 0, cells: [] };
export const $ = (selector) => document.querySelector(selector);
export const percent = (share) => `${Math.round(100 * share)}%`;

export function address(path, query = []) {
  return `${path}?${new URLSearchParams([["token", token], ...query])}`;
}

export async function ask(path, query, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const reply = await fetch(address(path, query), body ? post : {}).catch(() => {
    throw new Error("The review has stopped, so that was not saved. Everything before it was.");
  });
  const answer = await reply.json().catch(() => ({ error: `That was not saved (${reply.statusText}).` }));
  if (!reply.ok) throw new Error(answer.error);
  return answer;
}

export function say(text) {
  $("#message").textContent = text;
  $("#message").hidden = !text;
}

// One at a time, so that quick keys act on what the last one left.
let queue = Promise.resolve();
export function inTurn(job) {
  queue = queue.then(job).catch((error) => say(error.message));
}

// Names and labels only ever become text nodes.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function className(id) {
  return page.state.classes.find((each) => each.id === id)?.name ?? "unsorted";
}

export function caption(cell) {
  if (cell.label !== NONE) return `✓ ${className(cell.label)}`;
  return cell.suggested === NONE ? "unsorted" : `${percent(cell.confidence)} ${className(cell.suggested)}?`;
}

export function picture(kind, cell) {
  return address(`pictures/${kind}/${cell.id}`, [["box", kind === "field" ? "" : cell.box]]);
}

export function tile(cell) {
  const image = element("img", { src: picture("tile", cell), alt: "", draggable: false });
  return dress(element("div", {}, image, element("span")), cell);
}

export function dress(made, cell) {
  made.className = `tile${cell.label === NONE ? "" : " confirmed"}${cell.unfamiliar ? " unfamiliar" : ""}`;
  made.title = cell.image + (cell.unfamiliar ? " (unlike the model's training images)" : "");
  made.dataset.id = cell.id;
  made.lastChild.textContent = caption(cell);
  if (page.view === "disputed" && cell.suggested !== cell.label) made.lastChild.append(`; ${className(cell.suggested)}?`);
  if (!made.firstChild.src.endsWith(picture("tile", cell))) made.firstChild.src = picture("tile", cell);
  return made;
}
