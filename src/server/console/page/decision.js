// One pending item: everything that approving it would do, and the buttons to approve or reject it.

import { action, toast } from "./actions.js";
import { call } from "./api.js";
import { el, fill } from "./dom.js";
import { editor, focusEditor } from "./editor.js";
import { sentence, subject } from "./format.js";
import { address, exactly, isHeldWithThread, isOutgoing, keyOf, kindOf } from "./kinds.js";
import { outgoing } from "./outgoing.js";
import { advice, badge, thirdPartyWarning } from "./parts.js";
import { href } from "./route.js";
import * as unsent from "./unsent.js";

export const editKey = ({ id }) => `edit ${id}`;

export class Decision {
  #item;
  #kind;
  #beforeDecision;
  #onReply;
  #draft = el("div");
  #buttons = el("div.buttons");

  /** `items` are one message on several routes, or one send. `beforeDecision` returns what to call after a decision. */
  constructor({ items, beforeDecision, onReply }) {
    const [item] = items;
    const reasons = new Set(items.filter(({ detail }) => detail).map(({ detail }) => sentence(detail)));
    this.#item = item;
    this.#kind = kindOf(item);
    this.#beforeDecision = beforeDecision;
    this.#onReply = onReply;
    const { tone, name, effect } = this.#kind;
    // Only for a blocked send does the daemon's remedy say more than the buttons do.
    const remedy = item.kind === "parked_send" && el("p", advice(item.remedy));
    this.node = el(
      "div.decision",
      el("div", badge(tone, name), el("p", [...reasons].join(" "), " ", advice(effect)), remedy),
      thirdPartyWarning(item.answer_goes_to),
      isOutgoing(item) && outgoing(item, this.#draft),
      this.#buttons,
    );
    if (unsent.load(editKey(item))) this.#showEditor();
    else this.#showChoices();
  }

  #showChoices() {
    const item = this.#item;
    const { approve, reject } = this.#kind;
    const button = (selector, label, work, attributes = {}) =>
      action(selector, { ...attributes, "data-guard": `${label} ${keyOf(item)} ${item.version}` }, label, work);
    const edit = () => {
      this.#showEditor();
      focusEditor(this.#draft);
    };
    const canReply = !isOutgoing(item) && item.kind !== "provider_review";
    fill(this.#draft, el("div.text", { dir: "auto" }, item.text));
    fill(
      this.#buttons,
      approve && button("button.primary", approve[0], () => this.#approve(), { "data-aim": "a" }),
      item.reason === "not_allowed" &&
        button("button", "Always allow this sender", () => this.#approve({ always: true })),
      isHeldWithThread(item) && button("button", "Give back to the agent", () => this.#giveBack()),
      item.text && action("button", { "data-shortcut": "e" }, "Edit", edit),
      canReply &&
        action(approve ? "button" : "button.primary", { "data-shortcut": "e" }, "Write a reply", this.#onReply),
      button("button.danger", reject[0], () => this.#decide("reject", exactly(item), reject[1]), { "data-aim": "r" }),
    );
  }

  #showEditor() {
    const item = this.#item;
    const parent = item.in_reply_to &&
      !item.forwards && { id: item.in_reply_to, email: item.email, subject: item.subject };
    const form = editor({
      key: editKey(item),
      about: { title: subject(item), href: href({ view: "pending", ...address(item) }), parent: parent || undefined },
      original: item.text,
      verb: "Send edited",
      // An unchanged text is approved as it is, so that the report does not count it as edited.
      submit: (text) => this.#approve(text === item.text ? {} : { text }),
      onClosed: () => this.#showChoices(),
    });
    fill(this.#draft, form, item.html && el("small", "Your text also takes the place of the HTML part."));
    fill(this.#buttons);
  }

  #approve(options = {}) {
    return this.#decide("approve", { ...exactly(this.#item), ...options }, this.#kind.approve[1]);
  }

  #giveBack() {
    return this.#decide("resume", { thread: this.#item.thread_id }, "Given back to the agent");
  }

  async #decide(tool, input, outcome) {
    const goOn = this.#beforeDecision(this.#item);
    const { notes = [] } = await call(tool, input);
    const lines = notes.map((note) => el("p", advice(note)));
    toast("good", el("strong", `${outcome}: `), el("bdi", subject(this.#item)), lines);
    goOn();
  }
}
