// A table of a route that answers { items, next }, newest first, with a button for the older ones.

import { fill, h } from "../../dom.js";
import { empty, failure, frame, row } from "./parts.js";

export function pagedTable(columns, fetchPage, nothing) {
  const body = h("tbody", {});
  const grid = frame(columns, body);
  const status = h("div", {}, empty("Loading…"));
  const older = h("button", { hidden: true, onclick: () => load(next) }, "Show older");
  let next = null;
  let turn = 0;
  let extended = false;

  async function load(cursor) {
    const mine = ++turn;
    const page = await fetchPage(cursor).catch((problem) => ({ problem }));
    if (mine !== turn) return;
    if (page.problem) return fill(status, failure(page.problem));
    if (!cursor) body.replaceChildren();
    body.append(...page.items.map((item) => row(columns, item)));
    next = page.next;
    extended = Boolean(cursor);
    older.hidden = !next;
    grid.hidden = !body.rows.length;
    fill(status, grid.hidden && empty(nothing));
  }

  return {
    element: h("div", { class: "paged" }, status, grid, older),
    reload: () => load(null),
    refresh: () => extended || load(null), // not from under somebody who reads the older ones
  };
}
