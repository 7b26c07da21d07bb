// What the line's charts are given to draw.

import { number, sentence, words } from "../dom.js";
import { now } from "../live.js";
import { limitsIn } from "./reading.js";

const SHORTEST = 60_000;

export function trendPlot(name, record, about, samples) {
  const { line, band } = record.series.get(name).rows();
  const start = record.start;
  const phases = record.phases.filter(({ to }) => !to || to > start);
  const limits = (phases.length ? phases : [{}]).flatMap(({ from, to, label }) =>
    Object.entries(limitsIn(about, label))
      .filter(([kind, y]) => ["low", "high", "target"].includes(kind) && y !== null)
      .map(([kind, y]) => ({ y, from, to, label: `${sentence(kind)} ${y}`, class: kind === "target" ? "dotted" : "" })),
  );
  const points = samples
    .filter((sample) => sample.results[name] && Date.parse(sample.drawn) >= start)
    .map(({ label, drawn, results }) => {
      const y = results[name].value;
      return { x: Date.parse(drawn), y, title: `Lab ${label}: ${number(y)}` };
    });
  return {
    x: { time: true, min: start, max: Math.max(now(), start + SHORTEST) },
    lines: [{ points: line }],
    bands: [{ points: band }],
    phases: phases.map((phase) => ({ ...phase, to: phase.to ?? now(), label: words(phase.label) })),
    limits: limits.map((limit) => ({ ...limit, to: limit.to ?? now() })),
    points,
    empty: "No valid values yet",
  };
}

/** A good spectrum leaves the envelope here and there, so that gets colour only once a gate has closed. */
export function spectrumPlot(spectrum, isSuspect) {
  if (!spectrum) return { empty: "Not known" };
  const { axis, values, lower, upper } = spectrum;
  const rows = (values ?? []).map((value, i) => [axis[i], value]);
  const outside = rows.map((row, i) => (row[1] < lower[i] || row[1] > upper[i] ? row : null));
  return {
    bands: [{ points: axis.map((x, i) => [x, lower[i], upper[i]]) }],
    lines: [{ points: rows }, { points: isSuspect ? outside : [], class: "abnormal" }],
    empty: "No spectrum",
  };
}
