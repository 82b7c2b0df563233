// The digits are 10,000 from the MNIST database of Yann LeCun, Corinna Cortes and Christopher Burges, which they made
// from NIST's handwriting samples. Juan Cazala packaged them for npm.
import { readFile, writeFile } from 'node:fs/promises'
import { createRequire } from 'node:module'
import path from 'node:path'
import { z } from 'stepbook'

const SIDE = 28
const HALF = SIDE / 2

export const MNIST_PACKAGE = path.dirname(createRequire(import.meta.url).resolve('mnist/package.json'))

/** Writes a share of the digits as JSON Lines, at half their size so that training is quick. Returns the file's path. */
export async function writeDigits(file: string, share: number): Promise<string> {
  const lines: string[] = []
  for (let digit = 0; digit < 10; digit++) {
    const json = await readFile(path.join(MNIST_PACKAGE, 'src', 'digits', `${digit}.json`), 'utf8')
    const { data } = z.object({ data: z.custom<number[]>(Array.isArray) }).parse(JSON.parse(json))
    for (let start = 0; start < data.length * share; start += SIDE * SIDE) {
      lines.push(JSON.stringify({ digit, pixels: halved(data.slice(start, start + SIDE * SIDE)) }))
    }
  }
  await writeFile(file, lines.join('\n'))
  return file
}

/** Each pixel is the mean of four, from 0 to 255. */
function halved(image: number[]): number[] {
  return Array.from({ length: HALF * HALF }, (_, index) => {
    const corner = 2 * SIDE * Math.floor(index / HALF) + 2 * (index % HALF)
    const ink = [0, 1, SIDE, SIDE + 1].reduce((sum, offset) => sum + (image[corner + offset] ?? 0), 0)
    return Math.round((255 * ink) / 4)
  })
}
