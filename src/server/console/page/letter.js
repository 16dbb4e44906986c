// One message: its sender, text and attachments, and how it was handled.

import { attachment, call, peek } from "./api.js";
import { el } from "./dom.js";
import { fullTime, sender, sentence, size, words } from "./format.js";
import { mailFrame } from "./frame.js";
import { icon } from "./icons.js";
import { Panel } from "./panel.js";
import { action, badge, fields, notice, trustBadge } from "./parts.js";
import { story } from "./story.js";

export const MOST_CHARS = 1_000_000;

export class Letter {
  #head = new Panel(el("header"));
  #body = new Panel(el("div.body"));
  #story = new Panel(el("div.story"));
  #why = el("details.why", el("summary", "Why"), this.#story.node);
  #message;
  /** The whole message as it was written, while that is shown in place of what the agent reads. */
  #original;

  constructor({ isExplained }) {
    this.#why.open = isExplained;
    this.#why.ontoggle = () => this.#message && this.#explain();
    this.node = el("article.letter", this.#head.node, this.#body.node, this.#why);
  }

  update(message) {
    this.#message = message;
    this.#head.show(message, head);
    this.#showBody();
    return this.#explain();
  }

  #explain() {
    const { id, authentication } = this.#message;
    if (!this.#why.open) return;
    return this.#story.load(call("explain_message", { message_id: id }), (told) => story(told, authentication));
  }

  #showBody() {
    const message = this.#original ?? this.#message;
    const isOriginal = Boolean(this.#original);
    const label = isOriginal ? "Show what the agent reads" : "Show the original";
    this.#body.show({ message, isOriginal }, () => [
      cautions(message).map((caution) => notice("warn", sentence(caution))),
      message.html ? mailFrame(message.html) : el("div.text", { dir: "auto" }, message.text || placeholder(message)),
      el(
        "div.files",
        message.attachments.map((file) => fileButton(message, file)),
        action("button.quiet", { "data-key": "original" }, label, () => this.#toggleOriginal()),
      ),
    ]);
  }

  async #toggleOriginal() {
    const { id, email } = this.#message;
    const whole = { message_id: id, email, untrimmed: true, include_html: true, max_chars: MOST_CHARS };
    this.#original = this.#original ? null : await peek("get_message", whole);
    this.#showBody();
  }
}

function head(message) {
  const from = sender(message.header_from);
  const name = message.direction === "inbound" && message.from_name;
  const progress = message.review_status ?? message.delivery_status ?? "sent";
  return [
    el(`span.avatar${message.trust === "own" ? ".own" : ""}`, { "aria-hidden": true }, [...from][0]),
    el(
      "div.parties",
      // The address comes first: the name is whatever the sender chose.
      el("div.from", el("bdi.address", from), name && el("bdi.name", name)),
      fields({ To: message.to.join(", "), Cc: message.cc?.join(", "), "Reply to": message.reply_to?.join(", ") }),
    ),
    el(
      "div.stamp",
      el("time", { datetime: message.created_at }, fullTime(message.created_at)),
      message.direction === "outbound" ? badge("plain", words(progress)) : trustBadge(message),
    ),
  ];
}

function cautions({ flag_reason, hidden_text_removed, malformed }) {
  return [
    flag_reason && `the provider flagged it: ${flag_reason}`,
    hidden_text_removed && "it has text that is hidden from a reader, which the agent is not shown either",
    malformed,
  ].filter(Boolean);
}

const placeholder = ({ body_pending }) => el("em", body_pending ? "Its body has not been fetched yet." : "No text.");

function fileButton({ id, email }, { index, filename, size_bytes }) {
  const name = filename ?? `attachment-${index + 1}`;
  return action("button.file", {}, [icon("file"), el("bdi", name), el("small", size(size_bytes))], async () => {
    const href = URL.createObjectURL(await attachment({ message_id: id, email, attachment_index: index }));
    el("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
}
