// The audit trail, newest first.

import { get } from "../api.js";
import { dateTime, h, words } from "../dom.js";
import { pagedTable } from "./records/paged.js";
import { note } from "./records/parts.js";

const LONGEST_INLINE = 80;

function value(stored) {
  if (stored === null || typeof stored !== "object") return stored;
  const plain = (item) => (typeof item === "string" ? item : JSON.stringify(item));
  const lines = Object.entries(stored).map(([key, item]) => `${words(key)}: ${plain(item)}`);
  if (lines.join().length <= LONGEST_INLINE) return lines.map((line) => h("div", {}, line));
  return h("details", {}, h("summary", {}, "Show"), h("pre", {}, JSON.stringify(stored, null, 2)));
}

const COLUMNS = [
  ["No.", (entry) => entry.id, "number tight"],
  ["Time", (entry) => dateTime(entry.time), "tight"],
  ["Who", (entry) => entry.who],
  ["Action", (entry) => entry.action, "tight"],
  ["Subject", (entry) => entry.subject, "prose subject"],
  ["Old", (entry) => value(entry.old), "prose old"],
  ["New", (entry) => value(entry.new), "prose new"],
  ["Reason", (entry) => entry.reason, "prose reason"],
];

export function mount(root) {
  let filter = {};
  const fetchPage = (cursor) => get("/audit", { ...filter, cursor, newest_first: true, limit: 50 });
  const trail = pagedTable(COLUMNS, fetchPage, "No entry matches. A filter must equal the whole field.");

  function onsubmit(event) {
    event.preventDefault();
    const typed = [...new FormData(event.target)].map(([name, text]) => [name, text.trim() || null]);
    filter = Object.fromEntries(typed);
    trail.reload();
  }

  const field = (label) => h("label", {}, label, h("input", { name: label.toLowerCase(), autocapitalize: "none" }));
  const fields = ["Who", "Action", "Subject"].map(field);
  const search = h("form", { class: "row", role: "search", onsubmit }, fields, h("button", {}, "Show"));
  const caveat = note("This page does not check the trail for alteration; the command “granusense audit verify” does.");
  const toolbar = h("div", { class: "toolbar" }, h("h1", {}, "Audit trail"), search);
  root.append(h("div", { class: "stack" }, toolbar, h("section", { class: "panel stack" }, trail.element, caveat)));
  trail.reload();
}
