// Bar charts made of plain elements. `series` is a list of [field, label, tone].

import { el } from "./dom.js";
import { calendarDay, count, percent } from "./format.js";

/** One stacked column for each day. A day's numbers show below the chart when it is pointed at or tapped. */
export function dayChart(days, series, totals) {
  const top = axisTop(Math.max(...days.map(({ received }) => received)));
  const readout = el("p.readout", "Point at a day, or tap it, for its numbers.");
  const column = (day) => {
    const parts = series
      .filter(([field]) => day[field])
      .map(([field, label]) => `${count(day[field])} ${label.toLowerCase()}`);
    const text = `${calendarDay(day.date)}: ${parts.join(", ") || "no mail"}`;
    const bar = el("div.bar", segments(day, series));
    bar.style.height = `${(100 * day.received) / top}%`;
    return el("div.day", { role: "img", "aria-label": text, onpointerenter: () => (readout.textContent = text) }, bar);
  };
  const labelled = days.length <= 8 ? days : [days[0], days[Math.floor(days.length / 2)], days.at(-1)];
  return el(
    "figure.chart",
    el(
      "div.scale",
      { "aria-hidden": true },
      [top, top / 2, 0].map((tick) => el("span", count(tick))),
    ),
    el("div.days", days.map(column)),
    el(
      `div.dates${labelled === days ? ".each" : ""}`,
      labelled.map(({ date }) => el("span", calendarDay(date))),
    ),
    el(
      "figcaption",
      readout,
      legend(series, (field) => count(totals[field])),
    ),
  );
}

/** One bar that is divided by each field's share of the sum. */
export function shareBar(values, series) {
  const sum = series.reduce((sum, [field]) => sum + values[field], 0);
  return el(
    "figure.shares",
    el("div.bar", { "aria-hidden": true }, segments(values, series)),
    legend(series, (field) => `${count(values[field])} (${percent(values[field], sum)})`),
  );
}

function segments(values, series) {
  return series
    .filter(([field]) => values[field] > 0)
    .map(([field, , tone]) => {
      const segment = el(`span.${tone}`);
      segment.style.flexGrow = values[field];
      return segment;
    });
}

function legend(series, describe) {
  const entry = ([field, label, tone]) => el("li", el(`span.dot.${tone}`), `${label} `, el("strong", describe(field)));
  return el("ul.legend", series.map(entry));
}

/** A round number that is at least `most`, and whose half is whole. */
function axisTop(most) {
  const step = 2 * 10 ** Math.max(0, Math.floor(Math.log10(most / 2 || 1)));
  return Math.max(step, Math.ceil(most / step) * step);
}
