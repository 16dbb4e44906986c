// The activity view: what became of the mail and the drafts of a period, and what the agent cost.

import { call } from "./api.js";
import { dayChart, shareBar } from "./chart.js";
import { el } from "./dom.js";
import { count, counted, duration, percent } from "./format.js";
import { Panel } from "./panel.js";
import { advice, figures, notice, tabs } from "./parts.js";
import { href } from "./route.js";

const PERIODS = [7, 30, 90];
/** After so many unchanged drafts in a row, fewer than one in ten is likely to need a change. */
const ENOUGH_IN_A_ROW = 30;

/** Each series is a field of the report, its label and its colour. */
const MAIL = [
  ["answered", "Answered", "good"],
  ["waiting", "Waiting", "info"],
  ["held", "Held", "warn"],
  ["unanswered", "Unanswered", "bad"],
  ["closed", "Closed by you", "plain"],
  ["automated", "Automated", "pale"],
];
const DRAFTS = [
  ["unchanged", "Sent unchanged", "good"],
  ["edited", "Edited", "warn"],
  ["replaced", "Replaced by your reply", "info"],
  ["rejected", "Rejected", "bad"],
];

export class ActivityView {
  #panel = new Panel(el("div.stack"));
  node = el("div.detail", el("div.sheet", { tabindex: "-1" }, this.#panel.node));

  update(route) {
    const period = PERIODS.find((days) => String(days) === route.days) ?? PERIODS[0];
    const since = new Date();
    since.setHours(0, 0, 0, 0);
    since.setDate(since.getDate() - period + 1);
    const periods = PERIODS.map((days) => [`${days} days`, href({ view: "activity", days }), days === period]);
    return this.#panel.load(call("get_report", { since }), (report) => [
      el("header.heading", el("h1", "Activity"), tabs("Period", periods)),
      mail(report),
      drafts(report.drafts),
      model(report.model),
    ]);
  }
}

const card = (title, aside, ...content) =>
  el("section.card", el("header", el("h3", title), el("small", aside)), content);

function mail({ mail, days, time_to_answer: times }) {
  const open = el("a", { href: href({ view: "mail", query: "is:unanswered" }) }, "See the mail without an answer");
  return card(
    "Mail",
    mail.held + mail.unanswered > 0 && open,
    figures({
      Received: count(mail.received),
      Answered: percent(mail.answered, mail.received - mail.automated),
      "Half answered within": times ? duration(times.median_seconds) : "–",
      "9 in 10 within": times ? duration(times.p90_seconds) : "–",
    }),
    dayChart(days, MAIL, mail),
  );
}

function drafts(drafts) {
  const decided = DRAFTS.reduce((sum, [field]) => sum + drafts[field], 0);
  return card(
    "Drafts that you reviewed",
    `${count(drafts.waiting)} under review, ${count(drafts.undecided)} expired or withdrawn`,
    decided > 0
      ? [reviewAdvice(drafts, decided), shareBar(drafts, DRAFTS)]
      : el("p", "No draft was decided in this period."),
  );
}

function reviewAdvice({ unchanged, unchanged_in_a_row: run }, decided) {
  if (run >= ENOUGH_IN_A_ROW) {
    // The rule of three: after n successes and no failure, the failure rate is under 3/n with 95% confidence.
    const outlook = `If the mail stays alike, fewer than 1 in ${count(Math.floor(run / 3))} should need a change.`;
    const how = advice('To stop, set `reply = "auto"` on the route.');
    return notice(
      "good",
      el("strong", "You could stop reviewing. "),
      `The last ${count(run)} drafts went out unchanged. ${outlook} `,
      how,
    );
  }
  const record = `You corrected ${count(decided - unchanged)} of ${counted(decided, "draft")}.`;
  const goal = `Unchanged in a row: ${run}. At ${ENOUGH_IN_A_ROW}, fewer than 1 in 10 is likely to need a change.`;
  return notice("info", el("strong", "Keep reviewing. "), `${record} ${goal}`);
}

function model({ turns, failed_turns, seconds, input_tokens, output_tokens, turns_without_tokens }) {
  const tokens = (number) => (turns > turns_without_tokens ? count(number) : "–");
  return card(
    "Model",
    turns_without_tokens > 0 && `${counted(turns_without_tokens, "turn")} reported no tokens`,
    figures({
      Turns: count(turns) + (failed_turns > 0 ? ` (${count(failed_turns)} failed)` : ""),
      Time: duration(seconds),
      "Tokens in": tokens(input_tokens),
      "Tokens out": tokens(output_tokens),
    }),
  );
}
