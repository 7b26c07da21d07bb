// Marks samples as they are drawn, and takes their results.

import { path, peek, post, put } from "../api.js";
import { clock, dateTime, fill, form, h, notify, number } from "../dom.js";
import { now } from "../live.js";
import { titleOf } from "./reading.js";

const REFRESH = 10_000; // others enter results too
const KEPT = 50;

/** `current()` gives the line's batch, and the unit of each output that a lab can measure. */
export function labPanel(line, current) {
  const route = path`/lines/${line}/samples`;
  const list = h("div", { class: "samples" });
  const take = h("button", { class: "primary", onclick: takeSample }, "Sample taken");
  const element = h("section", { class: "panel lab" }, h("div", { class: "toolbar" }, h("h2", {}, "Lab"), take), list);
  const panel = { element, samples: [], stop: () => clearInterval(timer) };
  const timer = setInterval(refresh, REFRESH);
  refresh();

  async function refresh() {
    try {
      panel.samples = (await peek(route, { limit: KEPT })).samples;
      fill(list, panel.samples.length ? panel.samples.map(row) : h("p", { class: "empty" }, "No samples yet"));
    } catch (problem) {
      fill(list, h("p", { class: "empty" }, problem.message));
    }
  }

  function row({ label, drawn, results }) {
    const values = Object.values(results).map((r) => `${titleOf(r.output)} ${number(r.value)} ${r.unit}`);
    const action = values.length ? "Edit" : "Enter result";
    const button = h("button", { "aria-label": `${action}: ${label}`, onclick: () => enterResults(label) }, action);
    const facts = h("p", { class: "muted" }, [clock(drawn), ...values].join(" · "));
    return h("div", { class: "sample" }, h("div", {}, h("p", { class: "clipped" }, label), facts), button);
  }

  async function takeSample() {
    // The draw is at the press, however long the label and the login then take.
    const drawn = new Date(now()).toISOString();
    const suggestion = `${current().batch?.slice(0, 40) ?? dateTime(drawn).slice(0, 10)}-${clock(drawn).replaceAll(":", "")}`;
    const sample = await form({
      title: "Sample taken",
      text: `Drawn at ${clock(drawn)}. Write the label on the sample.`,
      fields: [{ name: "label", label: "Label", value: suggestion }],
      submit: "Save",
      action: ({ label }) => post(route, { label, drawn }),
    });
    if (sample) notify(`Sample ${sample.label} is marked`);
    refresh();
  }

  async function enterResults(label) {
    const { drawn, results } = panel.samples.find((sample) => sample.label === label);
    const units = Object.entries(current().units);
    const field = ([name, unit], i) => ({
      name: `value${i}`,
      label: `${titleOf(name)} (${unit})`,
      value: results[name]?.value,
      inputmode: "decimal",
      required: false,
    });

    async function save(typed) {
      const entries = units
        .map(([name, unit], i) => ({ name, unit, value: parse(typed[`value${i}`]) }))
        .filter(({ name, value }) => value !== null && value !== results[name]?.value);
      if (!entries.length) throw new Error("Enter a new value.");
      for (const { name, unit, value } of entries) {
        await put(route + path`/${label}/results/${name}`, { value, unit, reason: typed.reason });
      }
    }

    const reason = { name: "reason", label: "Reason", hint: "For a correction, or a very unusual value", required: false };
    const text = `Sample ${label}, drawn ${dateTime(drawn)}`;
    if (await form({ title: "Lab result", text, fields: [...units.map(field), reason], submit: "Save", action: save })) {
      notify(`The result of ${label} is saved`);
    }
    refresh();
  }

  return panel;
}

/** With a decimal point or comma. A number field would drop the comma in some locales, and save 42 for 4,2. */
function parse(typed) {
  const text = typed.trim().replace(",", ".");
  if (!text) return null;
  if (!/^-?(\d+\.?\d*|\.\d+)$/.test(text)) throw new Error(`"${typed}" is not a number.`);
  return Number(text);
}
