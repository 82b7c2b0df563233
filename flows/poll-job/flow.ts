// Submits jobs exactly once, polls each to a deadline, and lowers the learning rate of those that diverge.
import { spawn } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { mapSteps, pollUntil, retryUntil, step, z, type StepContext } from 'stepbook'

export const input = z.object({ starts: z.array(z.number()).default([0, 10]) })

const result = z.object({ loss: z.number() })

export default function pollJob({ starts }: z.infer<typeof input>) {
  return mapSteps('jobs', starts, (start) =>
    retryUntil('converge', {
      attempts: 3,
      action: (_feedback, attempt) => train({ start, rate: 1.2 / attempt }),
      check: ({ loss }) => ({ pass: loss < 1e-6, feedback: `the loss is ${loss}` }),
    }),
  )
}

async function train(settings: { start: number; rate: number }) {
  const job = await step('submit', settings, submit, { once: { recover: lookUp } })
  const { loss } = await pollUntil('finished', {
    everySeconds: 0.2,
    deadlineSeconds: 60,
    poll: () => fs.existsSync(job.file) && result.parse(JSON.parse(fs.readFileSync(job.file, 'utf8'))),
    onDeadline: () => process.kill(job.pid),
  })
  return { ...settings, loss }
}

/** A job is named by its step's key, so that a resume can find out whether it was submitted. */
function submit({ start, rate }: { start: number; rate: number }, context: StepContext) {
  const file = fileOf(context)
  fs.mkdirSync(path.dirname(file), { recursive: true })
  fs.writeFileSync(path.join(context.workspace, '.scratch', '.gitignore'), '*\n')
  const argv = [path.join(import.meta.dirname, 'job.js'), file, String(start), String(rate)]
  const child = spawn(process.execPath, argv, { detached: true, stdio: 'ignore' })
  child.unref()
  fs.writeFileSync(`${file}.pid`, String(child.pid))
  return { file, pid: Number(child.pid) }
}

function lookUp(_settings: unknown, context: StepContext) {
  const file = fileOf(context)
  return fs.existsSync(`${file}.pid`) ? { file, pid: Number(fs.readFileSync(`${file}.pid`, 'utf8')) } : undefined
}

function fileOf({ workspace, runId, key }: StepContext) {
  return path.join(workspace, '.scratch', runId, `${key}.json`)
}
