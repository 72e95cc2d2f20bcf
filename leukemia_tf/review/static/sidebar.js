// The classes with their keys and counts, which is also the differential.

import { $, NONE, NOT_A_CELL, element, page, percent } from "./shared.js";

const KEYS = "1234567890dfghjkl";

// "Not a cell" comes last, and the unsorted cells, if there are any, first.
export function groups() {
  const [notACell, ...classes] = page.state.classes;
  const keyed = classes.map((each, index) => ({ ...each, key: KEYS[index] }));
  const unsorted = page.state.counts.unsorted ? [{ id: NONE, name: "unsorted" }] : [];
  return [...unsorted, ...keyed, { ...notACell, key: "x" }];
}

export const waiting = (id) => (id === NONE ? page.state.counts.unsorted : page.state.counts.suggested[id]);

function row({ id, name, key }) {
  const { confirmed, share, low, high } = page.state.counts;
  const isCounted = id > NOT_A_CELL && share[id] > 0;
  const cells = [
    [key ? element("kbd", {}, key.toUpperCase()) : ""],
    [element("button", {}, name)],
    [waiting(id) || ""],
    [confirmed[id] || ""],
    isCounted ? [percent(share[id]), element("small", {}, `${Math.round(100 * low[id])} to ${percent(high[id])}`)] : [],
  ];
  const made = element("tr", { ariaCurrent: id === page.group }, ...cells.map((parts) => element("td", {}, ...parts)));
  made.dataset.group = id;
  return made;
}

export function showState() {
  const { name, counts, agreement, files, patients, left_out: leftOut, settled } = page.state;
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  const done = sum(counts.confirmed), all = done + sum(counts.suggested) + counts.unsorted;
  document.title = $("#name").textContent = name;
  if (!$("#patient").length) {
    $("#patient").append(new Option("All", -1), ...patients.map((id, at) => new Option(id || "Unknown", at)));
  }
  $("#patient").value = page.patient;
  $("#whose").textContent = `Differential: ${page.patient < 0 ? "all patients" : patients[page.patient] || "unknown patient"}`;
  $("#classes tbody").replaceChildren(...groups().map(row));
  $("#confirmed").textContent = `${done} of ${all} cells are confirmed (${Math.floor((100 * done) / (all || 1))}%).`;
  $("#agreement").textContent = agreement.cells < 10
    ? "Confirm ten cells for an estimate of how good the suggestions are."
    : `The suggestion was right for ${percent(agreement.share)} (${percent(agreement.low)} to ${percent(agreement.high)}) of the ` +
      `last ${agreement.cells} cells, before it had learned from them. Doubtful cells come first, so the rest may be easier.`;
  $("#progress").textContent = files[0] < files[1] ? `Reading file ${files[0]} of ${files[1]}…` : settled ? "Saved" : "Saved; learning…";
  $("[data-view=disputed]").hidden = !counts.disputed;
  $("#left-out").hidden = !leftOut.length;
  $("#left-out summary").textContent = "Files that are left out";
  $("#left-out ul").replaceChildren(...leftOut.map((text) => element("li", {}, text)));
}
