import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { delay } from '../timers.js'

const QUERY = ['--query-gpu=index,utilization.gpu,memory.used', '--format=csv,noheader,nounits']
const SECONDS_BETWEEN_SAMPLES = 2

/** How busy one GPU was while a command ran, including use by other processes. */
type GpuUse = { index: number; samples: number; mean_percent: number; peak_mib: number }

/** A program that the runner itself starts, and the environment that is safe for it. */
export interface Program {
  file: string
  env: NodeJS.ProcessEnv
}

/** Samples the GPUs with this `nvidia-smi` until the signal is aborted. A very short command is never sampled. */
export async function watchGpus({ file, env }: Program, signal: AbortSignal): Promise<GpuUse[]> {
  const gpus = new Map<number, { samples: number; percent: number; peak: number }>()
  try {
    for (;;) {
      await delay(SECONDS_BETWEEN_SAMPLES, signal)
      const { stdout } = await promisify(execFile)(file, QUERY, { env, signal })
      // A partitioned (MIG) GPU reports `[N/A]`, and is skipped.
      for (const [, index, percent, mib] of stdout.matchAll(/^(\d+), *(\d+), *(\d+)/gm)) {
        const gpu = gpus.get(Number(index)) ?? { samples: 0, percent: 0, peak: 0 }
        gpu.samples++
        gpu.percent += Number(percent)
        gpu.peak = Math.max(gpu.peak, Number(mib))
        gpus.set(Number(index), gpu)
      }
    }
  } catch {
    // The command has ended, or the driver does not answer. Keep the samples so far.
  }
  return [...gpus].map(([index, { samples, percent, peak }]) => ({
    index,
    samples,
    mean_percent: Math.round(percent / samples),
    peak_mib: peak,
  }))
}
