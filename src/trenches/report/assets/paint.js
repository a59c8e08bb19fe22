// Draws the cells that are in view on a canvas, which stays quick with thousands of slices.
import { css, palette, shade } from "./colours.js";
import { CLICK_RATIO, compare, isBeyondNoise, metricOf, VARIANTS, whyMissing } from "./data.js";
import { DASH, percent } from "./dom.js";
import { mutesNoise, shownVariants, stackedMetrics, state } from "./state.js";

export const ROW_GAP = 3;
const TIGHTEST_SQUEEZE = 0.78;
const PHONE_WIDTH = 640;
const TALLEST_CANVAS = 30000;
// On a phone a variant's name takes two lines.
const isTight = () => VARIANTS.length * stackedMetrics().length > 12 && innerWidth > PHONE_WIDTH;
export const stripeHeight = () => (isTight() ? 20 : 34);
export const rowHeight = () => stripeHeight() * stackedMetrics().length + ROW_GAP;

// The colours of a cell, and its texts from the longest to the shortest.
function look(slice, metric, variant) {
  const value = metricOf(slice, metric, variant);
  const isPlain = variant === state.control && metric !== CLICK_RATIO;
  const change =
    metric === CLICK_RATIO
      ? 100 * (value - 1)
      : compare(slice, metric, variant, state.control).change;
  if (!Number.isFinite(isPlain ? value : change)) {
    return {
      fill: palette.paper,
      text: palette.faint,
      texts: [`${DASH} ${whyMissing(slice, metric)}`, DASH],
    };
  }
  if (isPlain)
    return {
      fill: palette.panel,
      text: palette.ink,
      texts: [4, 3, 2].map((n) => value.toFixed(n)),
    };
  const isMuted = mutesNoise(metric) && !isBeyondNoise(slice, metric, variant, state.control);
  const texts =
    metric === CLICK_RATIO
      ? [value.toFixed(2)]
      : [percent(change, 2), percent(change, 1), percent(change, 1).slice(0, -1)];
  return { ...shade(metric, change, isMuted), texts };
}

function paintCell(pen, { fill, text, texts }, x, y, width, height) {
  pen.fillStyle = css(fill);
  pen.fillRect(x, y, width, height);
  if (width <= 8) return;
  const fits = (squeeze) => texts.find((each) => squeeze * pen.measureText(each).width + 3 < width);
  const fitting = fits(1) ?? fits(TIGHTEST_SQUEEZE);
  if (fitting) {
    pen.fillStyle = css(text);
    pen.fillText(fitting, x + width / 2, y + height / 2 + 1, width - 3);
  }
}

export function paint(canvas, columns, offset, room, cursor) {
  const height = rowHeight() * VARIANTS.length;
  const density = Math.min(devicePixelRatio, TALLEST_CANVAS / height);
  Object.assign(canvas, { width: room * density, height: height * density });
  Object.assign(canvas.style, { width: `${room}px`, height: `${height}px` });
  const pen = canvas.getContext("2d");
  pen.scale(density, density);
  Object.assign(pen, {
    font: "12px system-ui, sans-serif",
    textAlign: "center",
    textBaseline: "middle",
  });
  const [stripe, variants, metrics] = [stripeHeight(), shownVariants(), stackedMetrics()];
  for (const column of columns) {
    const x = Math.max(0, Math.round(column.left - offset));
    const right = Math.min(room, Math.round(column.left + column.width - offset));
    const width = right - x - (column.width > 5 ? 1 : 0);
    variants.forEach((variant, row) => {
      metrics.forEach((metric, place) => {
        const y = row * rowHeight() + place * stripe;
        paintCell(pen, look(column.slice, metric, variant), x, y, width, stripe - 1);
      });
    });
    if (column === cursor?.column) {
      Object.assign(pen, { strokeStyle: css(palette.ink), lineWidth: 2 });
      pen.strokeRect(x + 1, cursor.row * rowHeight() + 1, width - 2, rowHeight() - ROW_GAP - 3);
    }
  }
}
