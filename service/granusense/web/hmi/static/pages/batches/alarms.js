// The alarms that stood at some time in a batch, put together from their events.

import { get } from "../../api.js";

const RANK = { low: 1, medium: 2, high: 3 };

export async function alarmsDuring(line, { start, end }) {
  const events = [];
  let cursor = null;
  do {
    const page = await get("/alarms/history", { cursor, limit: 1000 });
    events.push(...page.items);
    cursor = page.next;
  } while (cursor && events.at(-1).time >= start);

  // One that began earlier has either cleared since the start, or is active still.
  const { items: current } = await get("/alarms");
  const since = events.filter((event) => event.time >= start).reverse();
  const occurrences = new Map();
  for (const event of [...since, ...current]) {
    const key = `${event.id} ${event.since}`;
    if (!occurrences.has(key) && !event.active && event.event !== "clear") continue;
    const known = occurrences.get(key) ?? event;
    const worsened = RANK[event.priority] > RANK[known.priority] && (!end || event.time <= end);
    const cleared = event.event === "clear" ? event.time : event.active ? null : known.cleared;
    const acknowledged_by = event.acknowledged_by ?? known.acknowledged_by;
    occurrences.set(key, { ...(worsened ? event : known), cleared, acknowledged_by });
  }
  const concerns = (alarm) => (alarm.line ?? line) === line && (!end || alarm.since < end);
  return [...occurrences.values()].filter(concerns).sort((a, b) => a.since.localeCompare(b.since));
}
