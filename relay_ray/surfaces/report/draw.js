const axis = { gridcolor: "#edf0f4", zerolinecolor: "#b9c1cc", automargin: true, ticklabelstandoff: 6 };
const template = {
  layout: {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#566070" },
    colorway: [
      "#2563c9", "#2a9d8f", "#e0823d", "#8661c5", "#d1598b", "#62b0e8",
      "#edc23a", "#57534e", "#7fb843", "#a3acb9", "#a5452c", "#14365c",
    ],
    margin: { l: 10, r: 14, t: 6, b: 10 },
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", traceorder: "normal", font: { size: 11 } },
    hovermode: "x unified",
    hoverlabel: { namelength: -1 },
    barmode: "stack",
    bargap: 0.3,
    xaxis: { ...axis, showgrid: false },
    yaxis: axis,
  },
};

for (const element of document.querySelectorAll(".chart")) {
  const { traces, layout } = JSON.parse(element.nextElementSibling.textContent);
  const config = { responsive: true, displayModeBar: false };
  Plotly.newPlot(element, traces, { template, showlegend: true, ...layout }, config);
}
