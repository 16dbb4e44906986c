// Ticking several pending items and rejecting them together.

import { action, confirmed, toast } from "./actions.js";
import { call } from "./api.js";
import { el, fill } from "./dom.js";
import { count, counted, sender, subject } from "./format.js";
import { exactly, isFromStranger, isOutgoing, keyOf, kindOf } from "./kinds.js";

const WHOLE_LIST = 100_000;
const NAMED_IN_QUESTION = 8;

export class Selection {
  node = el("div.buttons.selection");
  isActive = false;
  /** Each item as it was when it was ticked, by its key. */
  #ticked = new Map();
  #onChange;
  #onRejected;
  #revision = 0;

  /** `onChange` is called when the rows must be drawn again. */
  constructor({ onChange, onRejected }) {
    this.#onRejected = onRejected;
    this.#onChange = onChange;
    this.#draw();
  }

  get fingerprint() {
    return this.#revision;
  }

  checkbox(item) {
    if (!this.isActive) return null;
    const key = keyOf(item);
    const onchange = ({ target }) => {
      if (target.checked) this.#ticked.set(key, item);
      else this.#ticked.delete(key);
      this.#draw();
    };
    return el("input", { type: "checkbox", checked: this.#ticked.has(key), onchange });
  }

  #draw() {
    if (!this.isActive)
      return fill(
        this.node,
        action("button.quiet", {}, "Select", () => this.#setActive(true)),
      );
    const { size } = this.#ticked;
    fill(
      this.node,
      action("button", {}, "All strangers", () => this.#tickStrangers()),
      action("button", {}, "Done", () => this.#setActive(false)),
      action("button.danger", { disabled: size === 0 }, `Reject ${count(size)}`, () => this.#reject()),
    );
  }

  #setActive(isActive) {
    this.isActive = isActive;
    this.#ticked.clear();
    return this.#redrawRows();
  }

  #redrawRows() {
    this.#revision++;
    this.#draw();
    return this.#onChange();
  }

  /** Ticks the held mail of senders who are not allowed or not verified, on every page. */
  async #tickStrangers() {
    const { pending } = await call("list_pending", { local_only: true, limit: WHOLE_LIST });
    for (const item of pending.filter(isFromStranger)) this.#ticked.set(keyOf(item), item);
    await this.#redrawRows();
  }

  async #reject() {
    const items = [...this.#ticked.values()];
    if (!(await confirmed(`Reject ${counted(items.length, "item")}?`, "Reject them", outline(items)))) return;
    let rejected = 0;
    // One call for each item, because only a single item can be decided by its version.
    for (const [index, item] of items.entries()) {
      toast("info", `Rejecting ${count(index + 1)} of ${count(items.length)}…`);
      if (!(await rejectUnlessChanged(item))) continue;
      this.#onRejected(item);
      rejected++;
    }
    const left = items.length - rejected;
    const note = left > 0 && ` Skipped ${count(left)} that had changed or been decided elsewhere.`;
    toast(note ? "warn" : "good", `Rejected ${counted(rejected, "item")}.`, note);
    await this.#setActive(false);
  }
}

async function rejectUnlessChanged(item) {
  try {
    await call("reject", exactly(item));
    return true;
  } catch (error) {
    if (["message_not_pending", "not_found"].includes(error.code)) return false;
    throw error;
  }
}

function outline(items) {
  const party = (item) => (isOutgoing(item) ? item.to.join(", ") : sender(item.from));
  const line = (item) =>
    el("li", el("bdi", subject(item)), el("small", `${kindOf(item).name} · `, el("bdi", party(item))));
  const rest = items.length - NAMED_IN_QUESTION;
  return [
    el("ul", items.slice(0, NAMED_IN_QUESTION).map(line), rest > 0 && el("li", `and ${count(rest)} more`)),
    el("p", "Rejected mail stays readable, and its senders are not told."),
  ];
}
