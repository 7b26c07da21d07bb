// The demo's switches for the simulator's faults.

import { peek, post } from "../api.js";
import { h, notify, sentence, words } from "../dom.js";

const ROUTE = "/demo/faults";
const REFRESH = 3000;

export function faultPanel() {
  const element = h("section", { class: "row faults", "aria-label": "Simulated faults" }, h("span", { class: "muted" }, "Simulate"));
  const buttons = new Map();

  function show(faults) {
    for (const [name, isOn] of Object.entries(faults)) {
      if (!buttons.has(name)) {
        buttons.set(name, h("button", { onclick: () => toggle(name) }, sentence(words(name))));
        element.append(buttons.get(name));
      }
      buttons.get(name).ariaPressed = isOn;
    }
  }

  function toggle(name) {
    const body = { [name]: buttons.get(name).ariaPressed !== "true" };
    post(ROUTE, body).then(show, (problem) => notify(problem.message));
  }

  const refresh = () => peek(ROUTE).then(show, () => {}); // the header reports a lost service
  const timer = setInterval(refresh, REFRESH);
  refresh();
  return { element, stop: () => clearInterval(timer) };
}
