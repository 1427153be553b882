/** @typedef { { data: object[], layout: Record<string, any>, config?: object } } Figure */

/** The charts' colours on a dark page. Those that are not here suit both. @type {Record<string, string>} */
const DARK = {
  "#ffffff": "#181818", "#222222": "#e6e6e6", "#000000": "#ffffff", "#e6e6e6": "#3a3a3a",
  "#cccccc": "#555555", "#444444": "#c8c8c8", "#0072b2": "#4aa8e8", "#8c7a00": "#d6c23a",
};
const darkScheme = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;

/**
 * Those that are not folded away. A folded case waits, since there may be hundreds.
 * @param {ParentNode} part
 * @param {string} selector
 * @returns {HTMLElement[]}
 */
function shown(part, selector) {
  return [...part.querySelectorAll(selector)].filter((it) => !it.closest("details:not([open])"));
}

/**
 * @param {HTMLElement} chart
 * @param {boolean} isDark
 * @returns {Figure}
 */
function figureOf(chart, isDark) {
  return JSON.parse(chart.dataset.plot, (key, value) =>
    isDark && key.endsWith("color") ? value.replace(/^#\w{6}/, (colour) => DARK[colour] ?? colour) : value);
}

/**
 * @param {HTMLElement} chart
 * @returns {void}
 */
function draw(chart) {
  const figure = figureOf(chart, darkScheme.matches && !root.classList.contains("paper"));
  // A swipe is to scroll the page, and would otherwise zoom the chart.
  figure.layout.dragmode = matchMedia("(any-pointer: coarse)").matches ? false : "zoom";
  Plotly.newPlot(chart, figure);
}

/**
 * The chart as it is saved, where it has no caption above it.
 * @param {HTMLElement} chart
 * @returns {Figure}
 */
function titled(chart) {
  const { data, layout } = figureOf(chart, false);
  // The charting script takes tags as formatting.
  const plain = (/** @type {string} */ text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
  const text = `<b>${plain(chart.ariaLabel)}</b><br>${plain(document.title)}`;
  layout.title = { text, font: { size: 14 }, x: 0.02, y: 1, yanchor: "top", pad: { t: 24 } };
  layout.margin.t += 60;
  return { data, layout };
}

/**
 * @param {HTMLElement} chart
 * @returns {void}
 */
function save(chart) {
  const filename = chart.ariaLabel.slice(0, 60).replace(/[^\p{L}\p{N}]+/gu, "-");
  Plotly.downloadImage(titled(chart), { format: "png", filename, width: 900, height: chart.offsetHeight + 60, scale: 2 });
}

/**
 * Gives each cell its column's title, and a listing its columns one below the other.
 * @param {HTMLElement} frame
 * @returns {void}
 */
function prepareStacking(frame) {
  const titles = [...frame.querySelectorAll("th")].map((it) => it.textContent);
  const rows = [...frame.querySelectorAll("tbody tr")];
  const columns = Object.assign(document.createElement("div"), { className: "columns" });
  const add = (/** @type {string} */ tag, /** @type {object} */ fields) =>
    columns.append(Object.assign(document.createElement(tag), fields));
  for (const [place, title] of titles.entries()) {
    if (!title) continue;
    if (!frame.classList.contains("listing")) {
      rows.forEach((row) => place > 0 && (row.cells[place].dataset.title = title));
      continue;
    }
    add("b", { textContent: title });
    for (const row of rows.filter((it) => it.cells[place].textContent)) {
      const mark = row.cells[titles.indexOf("")]?.textContent;
      const { textContent, className } = row.cells[place];
      add("div", { textContent: mark ? `${textContent} ${mark}` : textContent, className });
    }
  }
  frame.append(columns);
}

/**
 * A table that is too wide is set more tightly, and if that is not enough, each of its rows becomes a paragraph.
 * @param {ParentNode} part
 * @returns {void}
 */
function fitTables(part) {
  let frames = shown(part, ".frame");
  frames.forEach((frame) => frame.classList.remove("tight", "stacked"));
  for (const step of ["tight", "stacked"]) {
    frames = frames.filter((frame) => frame.scrollWidth > frame.clientWidth);
    frames.forEach((frame) => frame.classList.add(step));
  }
  frames.filter((frame) => !frame.querySelector(".columns")).forEach(prepareStacking);
}

/**
 * @param {ParentNode} part
 * @returns {void}
 */
function layOut(part) {
  fitTables(part);
  shown(part, ".chart").forEach(draw);
}

/**
 * @param {string} hash
 * @returns {void}
 */
function unfold(hash) {
  const target = document.getElementById(hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}

/** Those that were opened only for the paper. @type {HTMLDetailsElement[]} */
let unfolded = [];
addEventListener("beforeprint", () => {
  unfolded = [...document.querySelectorAll("details:not([open], .evidence)")];
  unfolded.forEach((it) => (it.open = true));
  root.classList.add("paper");
  layOut(document);
});
addEventListener("afterprint", () => {
  unfolded.forEach((it) => (it.open = false));
  root.classList.remove("paper");
  layOut(document);
});
let width = innerWidth;
// A phone's height changes with every scroll that hides its address bar.
addEventListener("resize", () => width !== (width = innerWidth) && fitTables(document));
darkScheme.addEventListener("change", () => layOut(document));
document.addEventListener("toggle", (event) => root.classList.contains("paper") || layOut(event.target), true);
document.addEventListener("click", ({ target }) => {
  if (target.matches("figcaption button")) save(target.closest("figure").querySelector(".chart"));
  if (target.matches("a[href^='#']")) unfold(target.hash);
});
unfold(location.hash);
layOut(document);
