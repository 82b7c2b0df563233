import { Refusal } from '../../../errors.js'
import type { Backend, Scheduler } from '../backend.js'
import { jobRecordOf } from './job-record.js'
import { slurmLauncher } from './launcher.js'
import { isWaiting } from './queue.js'
import type { SlurmSettings } from './settings.js'
import { assertAcceptable, largestArray, submit } from './submit.js'

export const slurmBackend: Backend<{ slurm?: SlurmSettings }> = {
  schedulerOf: ({ slurm: settings }) => settings && schedulerWith(settings),
  launcherOf: (runDir) => jobRecordOf(runDir) && slurmLauncher(),
  isQueued: isWaiting,
}

function schedulerWith(settings: SlurmSettings): Scheduler {
  return {
    launcher: slurmLauncher(settings),

    assertRequestsGpu(target) {
      if (settings.gpus || settings.sbatch?.some((option) => option.includes('gpu'))) return
      throw new Refusal('no_gpu', `jobs on ${target} ask for no GPU. Add the target again, with --gpus.`)
    },

    assertAcceptsJobs: () => assertAcceptable(settings),

    async submitArray(runDirs, { atOnce, ...request }) {
      const size = await largestArray()
      const arrays: { id: string; tasks: number }[] = []
      for (let first = 0; first < runDirs.length; first += size) {
        const tasks = runDirs.slice(first, first + size)
        arrays.push({ id: await submit(tasks, { ...request, settings, array: { atOnce } }), tasks: tasks.length })
      }
      return arrays
    },
  }
}
