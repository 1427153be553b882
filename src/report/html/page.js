/**
 * Draws the charts that are in view of the reader. A folded case waits, since there may be hundreds.
 * @param {ParentNode} part
 * @returns {void}
 */
function drawCharts(part) {
  for (const chart of part.querySelectorAll(".chart[data-plot]")) {
    if (!chart.closest("details:not([open])")) {
      Plotly.newPlot(chart, JSON.parse(chart.getAttribute("data-plot")));
      chart.removeAttribute("data-plot");
    }
  }
}

drawCharts(document);
for (const folded of document.querySelectorAll("details")) {
  folded.addEventListener("toggle", () => drawCharts(folded));
}
