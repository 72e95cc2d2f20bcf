// The page of cells, and which of them are selected.

import { $, dress, page, tile } from "./shared.js";

const grid = $("#grid");
const selected = new Set();
let cursor = 0;

export function showCells(isNewPage) {
  if (isNewPage) {
    selected.clear();
    cursor = 0;
    grid.replaceChildren(...page.cells.map(tile));
    grid.scrollTop = 0;
  }
  page.cells.forEach((cell, index) => {
    const shown = dress(grid.children[index], cell);
    Object.assign(shown, { role: "option", tabIndex: index === cursor ? 0 : -1, ariaSelected: selected.has(index) });
    shown.style.visibility = cell.shown ? "" : "hidden";
  });
  if (!$("dialog[open]")) grid.children[cursor]?.focus();
}

export const current = () => page.cells[cursor];

// Without a selection, a key acts on the cell under the cursor.
export function takeSelection() {
  const cells = selected.size ? [...selected].map((index) => page.cells[index]) : [current()];
  selected.clear();
  return cells.filter(Boolean);
}

export function toggle() {
  if (!selected.delete(cursor) && current()) selected.add(cursor);
  showCells(false);
}

export function selectAll(all) {
  selected.clear();
  if (all) page.cells.forEach((_, index) => selected.add(index));
  showCells(false);
}

function goTo(index, selecting) {
  const from = cursor;
  cursor = Math.max(0, Math.min(index, page.cells.length - 1));
  for (let at = Math.min(from, cursor); selecting && current() && at <= Math.max(from, cursor); at++) selected.add(at);
  showCells(false);
}

export function move(across, down, selecting) {
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  goTo(cursor + across + down * columns, selecting);
}

grid.addEventListener("click", (event) => {
  const index = [...grid.children].indexOf(event.target.closest(".tile"));
  if (index < 0) return;
  goTo(index, event.shiftKey);
  if (!event.shiftKey) toggle();
});
