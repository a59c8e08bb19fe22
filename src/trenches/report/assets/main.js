// Says which parts of the page follow which choices, and draws them all once.
import { followAddress } from "./address.js";
import { hideCard, listenToCard } from "./card.js";
import { drawCharts, setUpCharts } from "./charts.js";
import { readPalette } from "./colours.js";
import { drawLegend, setUpControls } from "./controls.js";
import { drawGrid, listenToGrid, repaint, showChosenCell } from "./grid.js";
import { drawBlendWeights, setUpModelSections } from "./model.js";
import { drawSliceTable, listenToSliceTable } from "./slice_table.js";
import { change, state, whenChanged } from "./state.js";
import { drawFacts, drawVerdict } from "./verdict.js";

const ORDER = ["control", "slicing", "pattern", "width", "sort", "metrics"];
const CURVES = ["control", "clock", "scale", "curves", "room"];
const COLOURS = ["range", "mute", "theme"];

setUpControls();
setUpCharts();
setUpModelSections();
listenToCard();
listenToGrid();
listenToSliceTable();
drawFacts();
whenChanged(["theme"], () => {
  document.documentElement.style.colorScheme = state.theme;
  readPalette();
});
whenChanged(["control"], drawVerdict);
whenChanged([...ORDER, "zoom", "room"], drawGrid);
whenChanged([...ORDER, "table", "page"], drawSliceTable);
whenChanged(COLOURS, repaint);
whenChanged([...COLOURS, ...ORDER], drawLegend);
whenChanged(CURVES, hideCard);
whenChanged(CURVES, drawCharts);
whenChanged(["room", "control"], drawBlendWeights);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () =>
  change({ theme: state.theme }),
);
followAddress(showChosenCell);
let room = document.body.clientWidth;
new ResizeObserver(() => {
  if (room !== document.body.clientWidth) {
    room = document.body.clientWidth;
    change({ room });
  }
}).observe(document.body);
