// The forms through which an engineer changes a model's versions.

import { path, post, url } from "../../api.js";
import { form, notify } from "../../dom.js";

const TIMES = { "At the end of the running batch": "batch-end", Now: "now" };
const REASON = { name: "reason", label: "Reason", maxlength: 1000 };
const WHEN = { name: "when", label: "When", options: Object.keys(TIMES) };

export function actions(name, onChange) {
  const model = path`/models/${name}`;
  const switchBy = (route) => ({ reason, when }) => post(route, { reason, when: TIMES[when] });

  async function ask(outcome, question) {
    const version = await form(question);
    if (!version) return;
    notify(`Version ${version.id} ${outcome}.`);
    onChange();
  }

  return {
    upload: () =>
      ask("is in shadow", {
        title: `Upload a version of ${name}`,
        text: "It runs in shadow, in place of any version that is there, and publishes nothing until it is promoted.",
        fields: [{ name: "file", label: "Model file", type: "file", accept: ".gsm" }, { ...REASON, required: false }],
        submit: "Upload",
        action: ({ file, reason }) => post(url(`${model}/versions`, { reason: reason.trim() || null }), file),
      }),
    promote: (id) =>
      ask("was promoted", {
        title: `Promote ${id}`,
        text: `Its values replace those of the live ${name} on every line that uses it, also at the PLC.`,
        fields: [REASON, WHEN],
        submit: "Promote",
        action: switchBy(`${model}/versions/${id}/promote`),
      }),
    rollBack: (id) =>
      ask("was brought back", {
        title: `Roll back to ${id}`,
        text: `The version of ${name} that was live before this one takes over again.`,
        fields: [REASON, WHEN],
        submit: "Roll back",
        action: switchBy(`${model}/rollback`),
      }),
    discard: (id) =>
      ask("was discarded", {
        title: `Discard ${id}`,
        text: "Its shadow ends. The live version goes on.",
        fields: [REASON],
        submit: "Discard",
        action: (values) => post(`${model}/versions/${id}/discard`, values),
      }),
    sign: (id) =>
      ask("was signed", {
        title: `Sign ${id}`,
        text: `Your name and the time are recorded for this version of ${name}, with the meaning “approved”.`,
        fields: [{ name: "password", label: "Your password", type: "password" }],
        submit: "Sign",
        action: (values) => post(`${model}/versions/${id}/sign`, values),
      }),
  };
}
