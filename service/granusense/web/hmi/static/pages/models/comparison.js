// The shadow against the live version, both run on a line's stored inputs.

import { get, path } from "../../api.js";
import { h } from "../../dom.js";
import { titleOf } from "../../line/reading.js";
import { empty, facts, note, panel, percent, quantity, signed, slot, table } from "../records/parts.js";

function outputFigures(output, { share_valid: valid, b_minus_a: difference, lab }, unit) {
  const rows = [
    ["Valid", (side) => percent(valid[side])],
    [`Bias against ${lab.a.count} lab results`, (side) => signed(lab[side].mean, unit)],
    ["RMS error against them", (side) => quantity(lab[side].rms, unit)],
  ];
  const columns = [
    [titleOf(output), ([label]) => label],
    ["Live", ([, figure]) => figure("a"), "number"],
    ["Shadow", ([, figure]) => figure("b"), "number"],
  ];
  return [
    table(columns, rows),
    facts(
      ["Shadow − live, mean", signed(difference.mean, unit)],
      ["RMS", quantity(difference.rms, unit)],
      ["Largest", quantity(difference.largest, unit)],
    ),
  ];
}

export function comparison(name, line, { live, shadow }, units) {
  const content = slot();
  const compare = () =>
    content.load(async () => {
      const { moments, batches, outputs } = await get(path`/models/${name}/compare`, { a: live, b: shadow, line });
      if (!moments) return empty("No stored inputs serve both versions yet.");
      return [
        note(`On ${moments} stored moments of ${batches.join(", ") || "the last 24 hours"}.`),
        Object.entries(outputs).map(([output, figures]) => outputFigures(output, figures, units[output])),
      ];
    });
  compare();
  const again = h("div", {}, h("button", { onclick: compare }, "Compare again"));
  return panel(`Shadow against live, on ${line}`, content.element, again);
}
