// Several batches on one time axis, told apart by their strokes and not by colour.

import { chart } from "../../chart.js";
import { fill, h, svg } from "../../dom.js";
import { titleOf } from "../../line/reading.js";
import { failure, note, panel } from "../records/parts.js";
import { BATCH_TIME, course } from "./course.js";

const PENS = [0, 1, 2, 3, 4, 5].map((number) => `pen-${number}`);
export const MOST_OVERLAID = PENS.length;

const stroke = (pen) => svg("svg", {}, svg("line", { class: pen, x1: 3, x2: "95%", y1: "50%", y2: "50%" }));
const key = ({ pen, batch }) => h("span", {}, stroke(pen), batch);

export function overlay(line, outputs) {
  const chosen = new Map(); // by run
  const plots = outputs.map((output) => chart(`${output} over batch time`));
  const [legend, trouble] = [h("div", { class: "row legend" }), h("div", {})];

  function draw() {
    const entries = [...chosen.values()];
    fill(legend, entries.map(key), note("A gap is a time without a valid value."));
    fill(trouble, entries.filter((entry) => entry.problem).slice(0, 1).map((entry) => failure(entry.problem)));
    plots.forEach((plot, i) => {
      const loaded = entries.filter((entry) => entry.courses);
      const unit = loaded.map((entry) => entry.courses[i].unit).find(Boolean);
      plot.draw({
        x: BATCH_TIME,
        y: { label: titleOf(outputs[i]) + (unit ? ` (${unit})` : "") },
        lines: loaded.map((entry) => ({ points: entry.courses[i].values, class: entry.pen })),
        empty: entries.length ? `No valid values of ${titleOf(outputs[i])}` : "Tick a batch to draw it",
      });
    });
  }

  /** False if every pen is taken. */
  function add(item) {
    const pen = PENS.find((free) => ![...chosen.values()].some((entry) => entry.pen === free));
    if (!pen) return false;
    const entry = { pen, batch: item.batch };
    chosen.set(item.run, entry);
    Promise.all(outputs.map((output) => course(line, output, item)))
      .then((courses) => (entry.courses = courses))
      .catch((problem) => (entry.problem = problem))
      .then(draw);
    return true;
  }

  function remove(item) {
    chosen.delete(item.run);
    draw();
  }

  draw();
  return {
    element: panel("Overlay", legend, trouble, plots.map((plot) => plot.element)),
    add,
    remove,
    has: (item) => chosen.has(item.run),
    destroy: () => plots.forEach((plot) => plot.destroy()),
  };
}
