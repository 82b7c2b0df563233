import assert from 'node:assert/strict'
import fs from 'node:fs'
import { monitorEventLoopDelay } from 'node:perf_hooks'
import { setTimeout as sleep } from 'node:timers/promises'

const RESULT_BYTES = 200
export const STEPS_A_RUN = 3
const RUNS_AT_ONCE = 100

/** The steps that every contestant runs, and the witness that it really ran them. */
export class Work {
  #performed = 0
  #received = 0
  #crash
  #delays

  /** With `crash: { afterMs }`, the last step reports what has been done so far and kills the process. */
  constructor({ steps, crash }) {
    this.steps = steps
    this.indexes = Array.from({ length: steps }, (_, index) => index)
    this.#crash = crash
  }

  /** A step's body. */
  perform = async (index) => {
    if (this.#crash && index === this.steps - 1) await this.#die()
    this.#performed++
    return resultOf(index)
  }

  /** Takes a step's result, as the contestant handed it to the flow. */
  receive = (index, result) => {
    assert.equal(result, resultOf(index))
    this.#received++
  }

  /** Divides the steps among short runs, and keeps a hundred of those going. `run` gets the indexes of one. */
  async inManyRuns(run) {
    const left = [...this.indexes]
    const keepGoing = async () => {
      while (left.length > 0) await run(left.splice(0, STEPS_A_RUN))
    }
    await Promise.all(Array.from({ length: RUNS_AT_ONCE }, keepGoing))
  }

  /** From now on, notes the longest time for which the event loop is blocked. That costs a little, so it is asked for. */
  watchEventLoop() {
    this.#delays = monitorEventLoopDelay({ resolution: 1 })
    this.#delays.enable()
  }

  usage() {
    return { peakBytes: process.resourceUsage().maxRSS * 1024, longestBlockMs: this.#delays && this.#delays.max / 1e6 }
  }

  assertDone() {
    assert.equal(this.#performed, this.steps, 'each step must run once')
    assert.equal(this.#received, this.steps, 'each result must reach the flow')
  }

  async #die() {
    if (this.#crash.afterMs > 0) await sleep(this.#crash.afterMs)
    fs.writeSync(
      process.stdout.fd,
      JSON.stringify({ performed: this.#performed, received: this.#received, ...this.usage() }),
    )
    process.kill(process.pid, 'SIGKILL')
  }
}

function resultOf(index) {
  return `result ${index} `.padEnd(RESULT_BYTES, 'x')
}
