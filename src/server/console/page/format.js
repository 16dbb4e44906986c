// Formats times, sizes and the daemon's codes for display.

const formatter = (options) => new Intl.DateTimeFormat(undefined, options);
const TIME = formatter({ timeStyle: "short" });
const SECONDS = formatter({ timeStyle: "medium" });
const DAY = formatter({ month: "short", day: "numeric" });
const DATE = formatter({ dateStyle: "medium" });
const FULL = formatter({ dateStyle: "medium", timeStyle: "short" });

const isToday = (date) => date.toDateString() === new Date().toDateString();

export const fullTime = (time) => FULL.format(new Date(time));

export function shortTime(time) {
  const date = new Date(time);
  if (isToday(date)) return TIME.format(date);
  return (date.getFullYear() === new Date().getFullYear() ? DAY : DATE).format(date);
}

export function exactTime(time) {
  const date = new Date(time);
  return isToday(date) ? SECONDS.format(date) : `${DAY.format(date)}, ${SECONDS.format(date)}`;
}

export function ago(time) {
  const minutes = Math.floor((Date.now() - new Date(time)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 120) return `${minutes} min ago`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / (24 * 60))} days ago`;
}

export function size(bytes) {
  const units = ["B", "kB", "MB", "GB"];
  const power = Math.min(Math.floor(Math.log10(bytes || 1) / 3), units.length - 1);
  return `${Number((bytes / 1000 ** power).toFixed(1))} ${units[power]}`;
}

export const count = (number) => number.toLocaleString();
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (text) => capital(text) + (/[.?!]$/.test(text) ? "" : ".");
/** `endpoint_down` becomes "Endpoint down". */
export const words = (code) => capital(code.replaceAll("_", " "));

export const subject = (mail) => mail.subject || "(no subject)";
export const sender = (address) => address ?? "(no single sender)";

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (part, whole) => (whole > 0 ? `${Math.round((100 * part) / whole)}%` : "–");
/** `date` is like "2027-01-31". */
export const calendarDay = (date) => DAY.format(new Date(`${date}T12:00`));

export function duration(seconds) {
  if (seconds < 100) return `${seconds.toFixed(1)} s`;
  return seconds < 6000 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}
