// The pending view: what waits for the owner, beside the item that is chosen.

import { action } from "./actions.js";
import { call } from "./api.js";
import { Selection } from "./bulk.js";
import { Chosen } from "./chosen.js";
import { el, fill } from "./dom.js";
import { count, sender, sentence, subject } from "./format.js";
import { address, isNamed, isOutgoing, keyOf, kindOf } from "./kinds.js";
import { List, reveal, row } from "./list.js";
import { Panel } from "./panel.js";
import { badge, empty, notice, tabs, trustBadge } from "./parts.js";
import { ProviderQueue } from "./provider.js";
import { current, near } from "./route.js";
import * as unsent from "./unsent.js";

/** The daemon pages each kind apart, so a page has up to so many of each. */
const PAGE_SIZE = 50;
const NOTHING = { id: null, email: null, hold: null };

export class PendingView {
  #list = new List();
  #orders = new Panel(el("div"));
  #detail = el("section.detail", { "aria-label": "Decision" });
  #selection = new Selection({ onChange: () => this.#refresh(), onRejected: ({ id }) => this.#provider.remove(id) });
  #chosen;
  #chosenName;
  #status;
  /** The last listing, with one item for each row. */
  #queue = { items: [] };
  #provider = new ProviderQueue();

  constructor() {
    const header = el("header", el("h1", "Pending"), this.#orders.node, this.#selection.node);
    this.node = el("div.split.pending", el("section.list", header, this.#list.node), this.#detail);
  }

  update(route, status) {
    this.#status = status;
    this.#provider.refreshIfDue(() => this.#refresh());
    return Promise.all([this.#updateList(route), this.#updateChosen(route)]);
  }

  #refresh() {
    return this.node.isConnected && this.update(current(), this.#status);
  }

  #updateList(route) {
    const { order } = route;
    const isNew = this.#list.switchTo(`pending ${order}`);
    this.#orders.show({ order, here: location.hash }, () =>
      tabs("Order", [
        ["Newest first", near({ order: null }), !order],
        ["Oldest first", near({ order: "oldest" }), Boolean(order)],
      ]),
    );
    // The rows stay as they are while the owner ticks them, so that none moves under the pointer.
    const isFrozen = this.#selection.isActive && !isNew && this.#queue.depth === this.#list.place.depth;
    const loading = (isFrozen ? Promise.resolve(this.#queue) : this.#read(order)).then((queue) => ({
      queue,
      route,
      texts: unsent
        .keys()
        .map((key) => unsent.load(key))
        .map(({ title, href }) => ({ title, href })),
      selection: this.#selection.fingerprint,
    }));
    return this.#list.load(loading, (data) => this.#draw(data));
  }

  async #read(order) {
    const { depth } = this.#list.place;
    const input = { local_only: true, limit: depth * PAGE_SIZE, newest_first: !order };
    const { pending, total } = await call("list_pending", input);
    const groups = Map.groupBy([...pending, ...this.#provider.items], keyOf);
    const items = [...groups.values()].map(([item]) => item);
    return { items, depth, unlisted: total - pending.length, warnings: this.#provider.warnings };
  }

  #draw({ queue, route, texts }) {
    const { items, unlisted, warnings } = queue;
    this.#queue = queue;
    const showMore = () => {
      this.#list.place.depth++;
      return this.#updateList(current());
    };
    return [
      warnings.map((warning) => notice("warn", sentence(warning))),
      texts.map(({ title, href }) =>
        notice("info", "You have not sent your text: ", el("a", { href }, el("bdi", title))),
      ),
      items.map((item) => itemRow(item, isNamed(item, route), this.#selection.checkbox(item))),
      unlisted > 0 && action("button.more", { "data-key": "more" }, `Show more (${count(unlisted)} left)`, showMore),
      items.length === 0 && empty("done", "Nothing waits for you", "Held mail and replies under review show here."),
    ];
  }

  /** The old item leaves the page before anything is loaded, so that no key can act on it. */
  #updateChosen({ id, email, hold }) {
    const name = JSON.stringify([id, email, hold]);
    if (name !== this.#chosenName) {
      this.#chosenName = name;
      this.#chosen = id && new Chosen({ id, email, hold }, (item) => this.#beforeDecision(item));
      const nothing = empty("clock", "Nothing chosen", "Choose an item to see all that approving it would do.");
      fill(this.#detail, this.#chosen?.node ?? nothing);
      reveal(this.#detail);
    }
    return this.#chosen?.update(this.#provider, this.#status);
  }

  /** Notes which item follows `item` now. Returns the function that opens it once `item` is decided. */
  #beforeDecision(item) {
    const { items } = this.#queue;
    const index = items.findIndex((other) => keyOf(other) === keyOf(item));
    const next = index < 0 ? undefined : (items[index + 1] ?? items[index - 1]);
    return () => {
      this.#provider.remove(item.id);
      const isStillOpen = current().view === "pending" && isNamed(item, current());
      if (isStillOpen) location.replace(near(next ? address(next) : NOTHING));
    };
  }
}

function itemRow(item, isSelected, checkbox) {
  const { tone, name } = kindOf(item);
  return row({
    key: keyOf(item),
    href: near(address(item)),
    checkbox,
    party: isOutgoing(item) ? `To ${item.to.join(", ")}` : sender(item.from),
    time: item.created_at,
    title: subject(item),
    summary: item.text || (item.detail && sentence(item.detail)),
    badges: [badge(tone, name), trustBadge(item)],
    isSelected,
  });
}
