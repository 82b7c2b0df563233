import { randomBytes } from 'node:crypto'
import { codeOf, messageOf, Refusal, StepbookError } from '../../../../errors.js'
import { createRunFolder, newRunId, runFlow } from '../../../../run/index.js'
import { assertKnownOptions, REMOTE_OPTIONS, type OptionNames, type RemoteOptions } from '../../../options.js'
import { assertFreeName, type Target } from '../../../targets.js'
import { Lambda } from '../api.js'
import { costOf, HOUR_MS, money } from '../cost.js'
import { chooseOffer, type Offer } from '../offers.js'
import { openRentals, readRental, rentalsDir, takeRole, type Intent, type Rental } from '../rentals.js'
import { endRental } from './end.js'

/** A year. More is probably a typo. */
const MAX_HOURS = 8760
const NO_MODELS = { max_rounds: 0, max_tool_calls: 0, max_input_tokens: 0, max_output_tokens: 0, allowed_tools: [] }

export interface SpawnOptions extends RemoteOptions {
  /** A GPU such as `a100` or `h100`, `cheapest`, or the name of an instance type. */
  gpu: string
  /** The machine is terminated this long from now. */
  maxHours: number
  /** Its name as a target. Default: `lambda-` and a random part. */
  name?: string
  /** Has the machine terminate itself at the deadline too, which puts the API key on it. */
  selfTerminate?: boolean
  /** If the machine does not show the host key that it was given, trusts the one that it does. */
  trustFirstKey?: boolean
  /** Aborting this terminates the machine, if the call has not yet returned. */
  signal?: AbortSignal
}

export const SPAWN_OPTIONS: OptionNames<SpawnOptions> = {
  ...REMOTE_OPTIONS,
  ...{ gpu: true, maxHours: true, name: true, selfTerminate: true, trustFirstKey: true },
}

/** A rental that has been priced, and of which nothing is written or launched. */
interface Quote extends Offer {
  lambda: Lambda
  name: string
  /** The most that it can cost. */
  usd: number
}

/** A rental that is ready. Until `release` is called or this process dies, its watchdog acts only at the deadline. */
export interface Lease {
  lambda: Lambda
  rental: Rental
  target: Target
  release: () => void
}

/** A machine that is rented. */
interface Machine extends Pick<Intent, 'type' | 'deadline'> {
  target: Target
  instance?: string
  usd_per_hour: number
}

/** Rents a machine from Lambda Cloud, and adds it as a target. It bills until its deadline or `terminateMachine`. */
export async function spawnMachine(options: SpawnOptions): Promise<Machine> {
  assertKnownOptions('spawnMachine', options, SPAWN_OPTIONS)
  const { rental, target, release } = await rent(await quote(options), options, false)
  release()
  const { instance, type, usdPerHour, deadline } = rental
  return { target, instance, type, usd_per_hour: usdPerHour, deadline }
}

export async function quote({ gpu, maxHours, name = newName(), signal }: SpawnOptions): Promise<Quote> {
  if (!(maxHours > 0 && maxHours <= MAX_HOURS)) {
    throw new Refusal('usage', `--max-hours must be a number of hours, over 0 and up to ${MAX_HOURS}.`)
  }
  if ((await openRentals()).some((rental) => rental.name === name)) {
    throw new Refusal('target_exists', `${name} is a machine that is rented now. Choose another name.`)
  }
  assertFreeName(name)
  const lambda = new Lambda()
  const offer = chooseOffer(await lambda.listings(signal), gpu)
  return { ...offer, lambda, name, usd: costOf(offer.usdPerHour, maxHours * HOUR_MS) }
}

/** Provisions a machine, or else leaves none. */
export async function rent(
  { lambda, name, type, usdPerHour, regions, usd }: Quote,
  { maxHours, selfTerminate = false, trustFirstKey = false, signal, onNote }: SpawnOptions,
  forRun: boolean,
): Promise<Lease> {
  // Loaded on use, since it brings ssh2 with it.
  const { provision } = await import('./provision.js')
  const now = Date.now()
  const [since, deadline] = [new Date(now).toISOString(), new Date(now + maxHours * HOUR_MS).toISOString()]
  const [id, account] = [newRunId(), lambda.account.digest]
  const intent: Intent = { id, name, type, usdPerHour, since, deadline, forRun, selfTerminate, account }
  const note = (message: string): void => onNote?.(message)
  note(`Renting ${type} at ${money(usdPerHour)} an hour until ${deadline}: at most ${money(usd)}.`)
  note(guardOf(intent))

  const workspace = createRunFolder(rentalsDir(), id)
  const role = await takeRole(id, 'client')
  try {
    const flow = function rentMachine(input: Intent): Promise<Target> {
      return provision(input, { lambda, regions, trustFirstKey, note })
    }
    const result = await runFlow(flow, { id, dir: rentalsDir(), workspace, envelope: NO_MODELS, input: intent, signal })
    if (result.output)
      return { lambda, rental: await readRental(id), target: result.output, release: () => role.release() }
    const code = result.status === 'interrupted' ? 'interrupted' : (codeOf(result.error) ?? 'spawn_failed')
    throw new StepbookError(code, code === 'interrupted' ? 'the set-up was interrupted.' : (result.reason ?? code))
  } catch (error) {
    throw await abandon(lambda, id, error, { onNote }).finally(() => role.release())
  }
}

/** Ends a rental that is of no use, and returns the error that says both why and what became of the machine. */
export async function abandon(lambda: Lambda, id: string, why: unknown, options: RemoteOptions): Promise<unknown> {
  const rental = await readRental(id).catch(() => undefined)
  if (!rental) return why
  const saying = (code: string | undefined, more: string): StepbookError =>
    new StepbookError(code ?? 'spawn_failed', `${messageOf(why)}\n${more}`, { cause: why })
  try {
    if (!(await endRental(lambda, rental, options))) {
      return saying(
        codeOf(why),
        'The watchdog keeps checking until the deadline, and terminates any instance that appears.',
      )
    }
    return saying(codeOf(why), rental.launchedAt === undefined ? 'Nothing was rented.' : 'Nothing is left billing.')
  } catch (error) {
    return saying(codeOf(error), messageOf(error))
  }
}

function guardOf({ selfTerminate }: Intent): string {
  return selfTerminate
    ? 'Guard: a watchdog on this computer and, once it is up, the machine itself, which holds your API key. If this ' +
        'computer is off at the deadline, only what was fetched or mirrored survives.'
    : 'Guard: a watchdog on this computer only. While this computer is off, the machine bills on past the deadline, ' +
        'unless "stepbook remote reap" runs elsewhere or you add --self-terminate.'
}

function newName(): string {
  return `lambda-${randomBytes(3).toString('hex')}`
}
