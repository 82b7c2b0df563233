import { messageOf, StepbookError } from '../../../errors.js'
import { listOf } from '../../../formats/phrases.js'
import { step } from '../../../run/index.js'
import { pollUntil, sleep } from '../../../steps/index.js'
import type { Lambda, LaunchRequest } from './api.js'
import { LambdaError } from './error.js'
import { isOverdue, type Intent } from './rentals.js'
import { isInstanceOf, launchLabelsOf } from './tags.js'

/** Lambda takes one launch in this long. */
const LAUNCH_SECONDS = 12
const MAX_ATTEMPTS = 25
const NO_CAPACITY = 'instance-operations/launch/insufficient-capacity'

/** How long after a launch its instance may still be missing from the list. */
export const APPEARS_WITHIN_SECONDS = 300

type Outcome =
  | { instance: string }
  | { lost: string }
  | { declined: string; next: 'elsewhere' | 'stop' }
  | { declined: string; next: 'later'; afterSeconds: number }

interface LaunchParameters {
  regions: readonly string[]
  keyName: string
  /** It holds a private key, so it must not be in a step's input. */
  userData: string
}

/** The steps that make one instance, in the first of the regions that has room. Returns its id. */
export async function launch(
  lambda: Lambda,
  intent: Intent,
  { regions, keyName, userData }: LaunchParameters,
  note: (message: string) => void,
): Promise<string> {
  const untried = [...regions]
  for (let attempts = 1, region = untried.shift(); region !== undefined; attempts++) {
    if (isOverdue(intent)) {
      throw new StepbookError('deadline', 'the deadline came before the launch. Raise --max-hours.')
    }
    const request: Omit<LaunchRequest, 'user_data'> = {
      ...launchLabelsOf(intent),
      region_name: region,
      instance_type_name: intent.type,
      ssh_key_names: [keyName],
    }
    const outcome = await step('launch', request, (body) => attempt(lambda, { ...body, user_data: userData }), {
      once: true,
    })
    if ('instance' in outcome) return outcome.instance
    if ('lost' in outcome) {
      note(`${outcome.lost} The launch is not sent again. Looking for the instance by its tag.`)
      return find(lambda, intent)
    }
    if (outcome.next === 'stop' || attempts === MAX_ATTEMPTS)
      throw new StepbookError('launch_refused', outcome.declined)
    note(outcome.next === 'later' ? `${outcome.declined} Waiting to try again.` : `${region} has no room after all.`)
    if (outcome.next === 'elsewhere') region = untried.shift()
    const seconds = Math.max(LAUNCH_SECONDS, outcome.next === 'later' ? outcome.afterSeconds : 0)
    if (region !== undefined) await sleep('rate-limit', (seconds + Math.random()) * lambda.account.pace)
  }
  throw new StepbookError(
    'no_capacity',
    `Lambda Cloud has run out of ${intent.type} in ${listOf(regions)}. Try later, or another GPU.`,
  )
}

async function attempt(lambda: Lambda, request: LaunchRequest): Promise<Outcome> {
  try {
    return { instance: await lambda.launch(request) }
  } catch (error) {
    if (!(error instanceof LambdaError) || error.retryClass === 'unknown') return { lost: messageOf(error) }
    const declined = error.message
    if (error.retryClass === 'later') return { declined, next: 'later', afterSeconds: error.retryAfterSeconds }
    return { declined, next: error.apiCode === NO_CAPACITY ? 'elsewhere' : 'stop' }
  }
}

async function find(lambda: Lambda, intent: Intent): Promise<string> {
  const { instance } = await pollUntil('find', {
    everySeconds: 5 * lambda.account.pace,
    deadlineSeconds: APPEARS_WITHIN_SECONDS,
    async poll({ signal }) {
      const found = (await lambda.instances(signal)).find((each) => isInstanceOf(intent, each))
      return found && { instance: found.id }
    },
  }).catch((cause: unknown) => {
    throw new StepbookError('launch_lost', 'the launch got no answer, and no instance has appeared.', { cause })
  })
  return instance
}
