// A line's batch and phase.

import { h, sentence, words } from "../dom.js";

export function stage({ batch, phase }) {
  const fact = (label, value) => h("p", { class: "clipped" }, h("span", { class: "muted" }, `${label} `), h("b", {}, value));
  return [fact("Batch", batch || "–"), fact("Phase", sentence(words(phase)))];
}
