// Puts `Date.now()` ahead by the seconds in the file that SHIFTED_CLOCK names, as when a laptop wakes from sleep.
import fs from 'node:fs'

const now = Date.now

Date.now = () => {
  try {
    return now() + 1000 * Number(fs.readFileSync(process.env.SHIFTED_CLOCK, 'utf8'))
  } catch {
    return now()
  }
}
