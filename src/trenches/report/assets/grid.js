// The grid: a row for each variant, a column for each slice, and a cursor for mouse and keyboard.
import { chosenGroups, columnAt, laidOut } from "./columns.js";
import { data, LOG_LOSS, METRICS, overall, slicings, VARIANTS } from "./data.js";
import { hideDetails, showDetails } from "./details.js";
import { byId, element } from "./dom.js";
import { paint, ROW_GAP, rowHeight, stripeHeight } from "./paint.js";
import { change, isCompared, shownVariants, state } from "./state.js";

const [scroller, cells] = [byId("scroller"), byId("cells")];
const NARROWEST_HEADING = 16;
const HINT = "There are no slices. Give --slice COLUMNS or --time COLUMN to see them here.";
let columns = [];
let cursor = null;

export const shownSlices = () => columns.map(({ slice }) => slice);

export function drawGrid() {
  // So that zooming stays on the slices in view.
  const shareScrolled = scroller.scrollLeft / scroller.scrollWidth;
  byId("row-names").replaceChildren(...shownVariants().map(rowName));
  try {
    const groups = chosenGroups();
    columns = laidOut(groups, scroller.clientWidth);
    byId("problem").className = slicings.length > 1 ? "worse" : "faint";
    byId("problem").textContent = groups.length
      ? ""
      : slicings.length > 1
        ? "No slice matches."
        : HINT;
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    byId("problem").textContent = error.message;
  }
  const last = columns.at(-1);
  byId("window").style.width = "0";
  byId("extent").style.width = `${Math.floor(last.left + last.width)}px`;
  scroller.scrollLeft = shareScrolled * scroller.scrollWidth;
  moveCursor(null);
}

function rowName(variant) {
  const name = data.variants[variant];
  const isMarked = isCompared && variant === state.control && name !== "control";
  const isObvious = String(state.metrics) === String(LOG_LOSS);
  const metrics = isObvious ? "" : state.metrics.map((metric) => METRICS[metric]).join("\n");
  return element(
    "div",
    { style: { height: `${rowHeight()}px`, paddingBottom: `${ROW_GAP}px` } },
    element("strong", { title: name }, isMarked ? `${name} (control)` : name),
    element("small", { style: { lineHeight: `${stripeHeight()}px` } }, metrics),
  );
}

export function repaint() {
  const [offset, room] = [scroller.scrollLeft, scroller.clientWidth];
  const inView = columns.slice(columnAt(columns, offset), columnAt(columns, offset + room) + 1);
  byId("window").style.width = `${room}px`;
  paint(cells, inView, offset, room, cursor);
  const heading = (className, text, first, last) => {
    const left = Math.max(0, first.left - offset);
    const width = Math.min(room, last.left + last.width - offset) - left;
    const style = { left: `${left}px`, width: `${width}px` };
    return width < NARROWEST_HEADING ? "" : element("div", { className, title: text, style }, text);
  };
  const groups = Map.groupBy(inView, ({ slice }) => slice.slicing);
  byId("headings").replaceChildren(
    ...[...groups].map(([slicing, own]) => heading("group", slicing.name, own[0], own.at(-1))),
    ...inView.map((column) => heading("slice", column.slice.name, column, column)),
  );
}

function moveCursor(place, row) {
  cursor = place === null ? null : { place, row, column: columns[place] };
  repaint();
  if (!cursor) return hideDetails();
  const { left, width, slice } = cursor.column;
  const box = cells.getBoundingClientRect();
  const x = box.left + Math.max(0, left + Math.min(width / 2, 60) - scroller.scrollLeft);
  showDetails(slice, shownVariants()[row], x, box.top + (row + 0.5) * rowHeight());
}

function reveal(place, row) {
  const { left, width } = columns[place];
  const end = left + Math.min(width, scroller.clientWidth) - scroller.clientWidth;
  scroller.scrollLeft = Math.min(left, Math.max(scroller.scrollLeft, end));
  const top = cells.getBoundingClientRect().top + row * rowHeight();
  scrollBy(0, Math.min(top - 50, Math.max(0, top + rowHeight() + 10 - innerHeight)));
  moveCursor(place, row);
}

export function showCell(slicingName, sliceName, variant) {
  const place = slicings.findLastIndex(({ name }) => name === slicingName);
  change({ slicing: String(place), pattern: "" });
  scroller.focus({ preventScroll: true });
  const found = columns.findIndex(({ slice }) => slice !== overall && slice.name === sliceName);
  reveal(found, shownVariants().indexOf(variant));
}

function onKey(event) {
  const moves = {
    ArrowLeft: [-1, 0],
    ArrowRight: [1, 0],
    ArrowUp: [0, -1],
    ArrowDown: [0, 1],
    PageUp: [-20, 0],
    PageDown: [20, 0],
    Home: [-columns.length, 0],
    End: [columns.length, 0],
  };
  if (event.key === "Escape") moveCursor(null);
  if (!(event.key in moves)) return;
  event.preventDefault();
  const within = (value, size) => Math.max(0, Math.min(value, size - 1));
  const [across, down] = moves[event.key];
  const { place, row } = cursor ?? { place: columnAt(columns, scroller.scrollLeft), row: 0 };
  reveal(within(place + across, columns.length), within(row + down, VARIANTS.length));
}

function onPointer(event) {
  const place = columnAt(columns, event.offsetX + scroller.scrollLeft);
  const row = Math.min(Math.max(0, Math.floor(event.offsetY / rowHeight())), VARIANTS.length - 1);
  if (place !== cursor?.place || row !== cursor.row) moveCursor(place, row);
}

export function listenToGrid() {
  scroller.addEventListener("scroll", repaint);
  scroller.addEventListener("keydown", onKey);
  scroller.addEventListener("blur", () => moveCursor(null));
  cells.addEventListener("pointermove", onPointer);
  cells.addEventListener("pointerdown", onPointer);
  cells.addEventListener("pointerleave", ({ pointerType }) => {
    // A finger leaves as soon as it lifts, before the card can be read.
    if (pointerType !== "touch") moveCursor(null);
  });
}
