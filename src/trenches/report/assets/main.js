// Says which parts of the page follow which choices, and draws them all once.
import { drawCharts, setUpCharts } from "./charts.js";
import { readPalette } from "./colours.js";
import { drawLegend, setUpControls } from "./controls.js";
import { byId } from "./dom.js";
import { drawGrid, listenToGrid, repaint } from "./grid.js";
import { drawSliceTable } from "./slice_table.js";
import { change, state, whenChanged } from "./state.js";
import { drawFacts, drawVerdict } from "./verdict.js";

const LAYOUT = ["control", "slicing", "pattern", "width", "sort", "zoom", "metrics", "room"];
const COLOURS = ["range", "mute", "theme"];

setUpControls();
setUpCharts();
listenToGrid();
drawFacts();
whenChanged(["theme"], () => {
  document.documentElement.style.colorScheme = state.theme;
  readPalette();
});
whenChanged(["control"], drawVerdict);
whenChanged(LAYOUT, drawGrid);
whenChanged(LAYOUT, drawSliceTable);
whenChanged(COLOURS, repaint);
whenChanged([...COLOURS, "metrics", "control"], drawLegend);
whenChanged(["control", "clock", "scale", "curves", "room"], drawCharts);
byId("slice-list").addEventListener("toggle", drawSliceTable);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () =>
  change({ theme: state.theme }),
);
change({ ...state });
let room = document.body.clientWidth;
new ResizeObserver(() => {
  if (room !== document.body.clientWidth) {
    room = document.body.clientWidth;
    change({ room });
  }
}).observe(document.body);
