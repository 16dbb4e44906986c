// Line icons, on a grid of 16.

const SVG = "http://www.w3.org/2000/svg";
const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5z";
const SHIELD = "M8 1.5 2.75 3.5v4c0 3.2 2.1 5.6 5.25 7 3.15-1.4 5.25-3.8 5.25-7v-4z";

const PATHS = {
  mail: "M3 3h10a1.25 1.25 0 0 1 1.25 1.25v7.5A1.25 1.25 0 0 1 13 13H3a1.25 1.25 0 0 1-1.25-1.25v-7.5A1.25 1.25 0 0 1 3 3zM2.25 4.25 8 8.75l5.75-4.5",
  clock: `${RING}M8 4.75V8l2.25 1.5`,
  pulse: "M1.5 8.5h2.75l2-5.5 3.25 10 2-4.5h3",
  chart: "M2 13.75h12M4 11V7.5M8 11V2.75M12 11V5.5",
  search: "M7 2.25a4.75 4.75 0 1 0 0 9.5 4.75 4.75 0 0 0 0-9.5zM10.5 10.5 14 14",
  proven: `${SHIELD}M5.75 8l1.6 1.6 3-3.2`,
  doubtful: `${SHIELD}M8 5v3.25M8 10.6v.1`,
  done: `${RING}M5.25 8.2l1.9 1.9 3.6-4`,
  alert: `${RING}M8 4.75v3.75M8 11v.1`,
  file: "M9 1.75H4.5a1 1 0 0 0-1 1v10.5a1 1 0 0 0 1 1h7a1 1 0 0 0 1-1v-8zM9 1.75v3.5h3.5",
  back: "M10 3 5 8l5 5",
};

export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("class", "icon");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", PATHS[name]);
  return svg;
}
