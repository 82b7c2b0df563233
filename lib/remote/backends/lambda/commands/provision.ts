// The flow that turns an intent into a target. It is never resumed: if it fails, the instance is terminated.
import path from 'node:path'
import { codeOf, messageOf, StepbookError } from '../../../../errors.js'
import { step } from '../../../../run/index.js'
import { pollUntil } from '../../../../steps/index.js'
import { connect, hostKeyOf } from '../../../ssh/index.js'
import { addTarget, type Target } from '../../../targets.js'
import { isEnding, type Lambda } from '../api.js'
import { loginKey, newKeyPair, registerKey } from '../keys.js'
import { launch } from '../launch.js'
import { rentalsDir, type Intent } from '../rentals.js'
import { awaitCloudInit, cloudInit } from './cloud-init.js'
import { armSelfTermination } from './self-terminate.js'
import { startWatchdog } from './start-watchdog.js'

const BOOT_SECONDS = 30 * 60
const SSH_SECONDS = 10 * 60

interface Provisioning {
  lambda: Lambda
  regions: readonly string[]
  trustFirstKey: boolean
  note: (message: string) => void
}

export async function provision(intent: Intent, provisioning: Provisioning): Promise<Target> {
  const { lambda, regions, note } = provisioning
  const key = path.join(rentalsDir(), 'id_ed25519')
  const keyName = await step('register-key', loginKey(key), (line, { signal }) => registerKey(lambda, line, signal))
  await step('start-watchdog', intent.id, startWatchdog)

  const hostKey = newKeyPair()
  const instance = await launch(lambda, intent, { regions, keyName, userData: cloudInit(hostKey) }, note)
  note(`Instance ${instance} is booting, which takes a few minutes.`)
  const host = await boot(intent, instance, provisioning)
  note(`It is up at ${host}. Waiting for SSH.`)
  const expected = { name: intent.name, host, ...lambda.account.login, key, hostKey: hostKey.public, rental: intent.id }
  const target = { ...expected, hostKey: await firstLogin(intent, expected, provisioning) }

  if (intent.selfTerminate) {
    await step(
      'arm-self-termination',
      { instance, deadline: intent.deadline },
      (request, { signal }) => armSelfTermination(target, lambda.account, request, signal),
      { retries: { count: 3, delaySeconds: 5 * lambda.account.pace }, timeoutSeconds: 120 },
    )
  }
  // Whether the machine is fit for a run is for that run's preflight to say.
  await step('cloud-init', (_, { signal }) => awaitCloudInit(target, signal), {
    timeoutSeconds: secondsLeft(intent, SSH_SECONDS),
  }).catch((error: unknown) => note(`Its set-up may not have finished: ${messageOf(error)}`))
  await step('add-target', target, (added) => void addTarget(added))
  return target
}

/** Waits for the instance to be active, and returns its address. */
async function boot(intent: Intent, id: string, { lambda, note }: Provisioning): Promise<string> {
  let last = 'booting'
  const { status, ip } = await pollUntil('boot', {
    everySeconds: 5 * lambda.account.pace,
    deadlineSeconds: secondsLeft(intent, BOOT_SECONDS),
    async poll({ signal }) {
      const instance = await lambda.instance(id, signal).catch((error: unknown) => {
        if (last !== 'out of sight' && !signal.aborted) note(`${messageOf(error)} Still polling.`)
        last = 'out of sight'
        throw error
      })
      const { status = 'unlisted', ip } = instance ?? {}
      last = status
      if (isEnding(status)) return { status, ip: null }
      return status === 'active' && ip ? { status, ip } : undefined
    },
  }).catch((cause: unknown) => {
    throw new StepbookError('never_booted', `instance ${id} was still ${last} when its time to boot ran out.`, {
      cause,
    })
  })
  if (ip === null) throw new StepbookError('never_booted', `instance ${id} was ${status} before it had booted.`)
  return ip
}

/**
 * Logs in, and returns the host key to pin. Early in the boot the image may show its own key, so a mismatch is retried.
 */
async function firstLogin(intent: Intent, target: Target, provisioning: Provisioning): Promise<string> {
  const { lambda, trustFirstKey, note } = provisioning
  let hasMismatched = false
  const logIn = async (hostKey: string | undefined, signal: AbortSignal): Promise<string | undefined> => {
    ;(await connect({ ...target, hostKey }, { signal })).close()
    return hostKey
  }
  const hostKey = await pollUntil('ssh', {
    everySeconds: 5 * lambda.account.pace,
    deadlineSeconds: secondsLeft(intent, SSH_SECONDS),
    poll: ({ signal }) =>
      logIn(target.hostKey, signal).catch(async (error: unknown) => {
        if (codeOf(error) !== 'host_key_changed') throw error
        if (trustFirstKey) return logIn(await hostKeyOf(target, { signal }), signal)
        if (!hasMismatched) note('It shows another host key than the one it was given. Waiting for that to change.')
        hasMismatched = true
        throw error
      }),
  }).catch((cause: unknown) => {
    if (!hasMismatched) throw new StepbookError('unreachable', `no login at ${target.host}: ${messageOf(cause)}`)
    throw new StepbookError(
      'host_key_mismatch',
      `${target.host} did not show the host key that it was given, so nothing was sent to it. Either its image ignores ` +
        "cloud-init's ssh_keys, or another machine answered. To trust the first key that it shows, add --trust-first-key.",
    )
  })
  if (hostKey !== target.hostKey) note(`It did not show the host key that it was given. Trusting ${hostKey}.`)
  return hostKey
}

function secondsLeft({ deadline }: Intent, most: number): number {
  return Math.max(Math.min((Date.parse(deadline) - Date.now()) / 1000, most), 1)
}
