// The thread around one message.

import { action } from "./actions.js";
import { peek } from "./api.js";
import { el } from "./dom.js";
import { subject } from "./format.js";
import { Letter } from "./letter.js";
import { Pages } from "./pages.js";
import { Panel } from "./panel.js";
import { threadControls } from "./steering.js";

export class Thread {
  #panel = new Panel(el("div.stack"));
  #letters = new Map();
  #pages;
  #options;
  #isRevealed = false;
  node = this.#panel.node;

  /** `mark` is a label for message `id`. Beside a decision, the thread has no title and shows its newest mail first. */
  constructor({ id, email, mark, isBesideDecision = false, isExplained = true }) {
    this.id = id;
    this.#options = { mark, isBesideDecision, isExplained };
    this.#pages = new Pages((cursor) => peek("get_thread", { message_id: id, email, cursor }));
  }

  async update() {
    const { isBesideDecision } = this.#options;
    await this.#panel.load(this.#load(), ({ title, ids, hasMore, threadId, senders }) => {
      const letters = ids.map((id) => this.#letters.get(id).node);
      const earlier = hasMore && action("button.more", {}, "Show earlier messages", () => this.#showEarlier());
      return [
        isBesideDecision ? [letters.reverse(), earlier] : [el("h1", { dir: "auto" }, title), earlier, letters],
        senders.length > 0 && threadControls(threadId, senders),
      ];
    });
    if (!this.#isRevealed && !isBesideDecision) this.#letters.get(this.id)?.node.scrollIntoView({ block: "nearest" });
    this.#isRevealed = true;
  }

  startReply() {
    this.#letters.get(this.id)?.startReply();
  }

  async #load() {
    const { pages, hasMore } = await this.#pages.load(this.id);
    const messages = pages.toReversed().flat();
    const { mark, isExplained } = this.#options;
    for (const { id } of messages.filter(({ id }) => !this.#letters.has(id))) {
      this.#letters.set(id, new Letter(id === this.id ? { isChosen: true, mark, isExplained } : {}));
    }
    await Promise.all(messages.map((message) => this.#letters.get(message.id).update(message)));
    const inbound = messages.filter(({ direction, header_from }) => direction === "inbound" && header_from);
    return {
      title: subject(messages[0]),
      ids: messages.map(({ id }) => id),
      hasMore,
      threadId: messages[0].thread_id,
      senders: [...new Set(inbound.map(({ header_from }) => header_from))],
    };
  }

  #showEarlier() {
    this.#pages.place.depth++;
    return this.update();
  }
}
