// Keeps input that was meant for one control from acting on another.
//
// A button that changes something has `data-guard`, whose value names what it does and to which item. It takes no input
// until it has stayed in one place for a moment, and has `data-settling` until then. The second click of a double
// click and the repeats of a held key press nothing at all.

const SETTLE_MS = 700;

/** For each `data-guard` value on the page: where its button is, and when it starts to take input. */
let guarded = new Map();
let timer;

export function startGuard() {
  const changes = { subtree: true, childList: true, attributeFilter: ["class", "hidden", "open", "style"] };
  new MutationObserver(measure).observe(document.body, changes);
  addEventListener("resize", measure);
  addEventListener("click", onClick, { capture: true });
  addEventListener("keydown", onKey, { capture: true });
}

/** The position in the layout, which scrolling does not change. */
function position(node) {
  let [x, y] = [0, 0];
  for (let box = node; box; box = box.offsetParent) [x, y] = [x + box.offsetLeft, y + box.offsetTop];
  return `${x},${y}`;
}

function measure() {
  const now = performance.now();
  const before = guarded;
  guarded = new Map();
  for (const button of document.querySelectorAll("[data-guard]")) {
    const [known, at] = [before.get(button.dataset.guard), position(button)];
    const state = known?.at === at ? known : { at, readyAt: now + SETTLE_MS };
    guarded.set(button.dataset.guard, state);
    button.toggleAttribute("data-settling", state.readyAt > now);
  }
  const waits = [...guarded.values()].map(({ readyAt }) => readyAt - now).filter((wait) => wait > 0);
  clearTimeout(timer);
  if (waits.length > 0) timer = setTimeout(measure, Math.min(...waits));
}

function onClick(event) {
  const control = event.target.closest("a, button, summary");
  if (!control) return;
  const isSettling = control.hasAttribute("data-settling");
  if (event.detail > 1 || isSettling) refuse(event);
  // A touch screen may count each tap as a first click, so a run of taps keeps the button waiting.
  if (isSettling) guarded.get(control.dataset.guard).readyAt = performance.now() + SETTLE_MS;
}

function onKey(event) {
  if (event.repeat && ["Enter", " "].includes(event.key) && event.target.closest("a, button")) refuse(event);
}

function refuse(event) {
  event.preventDefault();
  event.stopPropagation();
}
