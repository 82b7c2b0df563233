/** What the model is shown of an image of 14 by 14 pixels. */
export function featuresOf(pixels) {
  const ink = pixels.map((value) => value / 255)
  return sums(ink, (row) => row).concat(sums(ink, (row, column) => column))
}

/** The ink in each row or column. */
function sums(ink, lineOf) {
  const totals = new Array(14).fill(0)
  ink.forEach((value, index) => (totals[lineOf(Math.floor(index / 14), index % 14)] += value / 4))
  return totals
}
