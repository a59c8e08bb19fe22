// The card that gives the figures under the cursor, in the grid or in a plot.
import { byId } from "./dom.js";

const [CARD_GAP, CARD_EDGE] = [20, 6];
let owner = null;

// x and y are in the window. `onHide` runs when the card closes or moves to another element.
export function showCard(source, onHide, x, y, ...contents) {
  if (owner?.source !== source) hideCard();
  owner = { source, onHide };
  const card = byId("details");
  card.replaceChildren(...contents);
  card.hidden = false;
  card.style.left = "0";
  const { offsetWidth, offsetHeight } = card;
  const fitsBelow = y + CARD_GAP + offsetHeight < innerHeight;
  const top = Math.max(0, fitsBelow ? y + CARD_GAP : y - CARD_GAP - offsetHeight);
  const left = Math.min(x + 12, document.documentElement.clientWidth - offsetWidth - CARD_EDGE);
  // It is placed on the page, so that it scrolls away with what it describes.
  Object.assign(card.style, { top: `${top + scrollY}px`, left: `${Math.max(CARD_EDGE, left)}px` });
}

export function hideCard() {
  const previous = owner;
  owner = null;
  byId("details").hidden = true;
  previous?.onHide();
}

export function closeCardOnLeaving(source) {
  const close = () => owner?.source === source && hideCard();
  source.addEventListener("blur", close);
  // A finger leaves as soon as it lifts, before the card can be read.
  source.addEventListener("pointerleave", ({ pointerType }) => pointerType !== "touch" && close());
  source.addEventListener("pointercancel", close);
}

export function listenToCard() {
  addEventListener("keydown", ({ key }) => key === "Escape" && hideCard());
  addEventListener("pointerdown", ({ target }) => owner?.source.contains(target) || hideCard());
}
