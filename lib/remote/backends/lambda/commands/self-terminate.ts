import { StepbookError } from '../../../../errors.js'
import { clip } from '../../../../formats/phrases.js'
import { connect } from '../../../ssh/index.js'
import type { Target } from '../../../targets.js'
import { userAgent, type Account } from '../account.js'

/**
 * The key comes on stdin and stays in a variable of this shell: it is in no file, argument or environment, and the
 * sandbox has a process table of its own. The first call shows that the key works from there. The last is repeated for
 * as long as there is a machine to repeat it.
 */
const SCRIPT = `
url=$1 agent=$2 instance=$3 body=$4 end=$(($(date +%s) + $5)) nap=$6
IFS= read -r stepbook_key || exit
call() { printf 'Authorization: Bearer %s\\n' "$stepbook_key" | curl -q -fsS -m 30 -o /dev/null -A "$agent" -H @- "$@"; }
call "$url/instances/$instance" || exit
(
  trap '' HUP
  while :; do
    [ "$(date +%s)" -lt "$end" ] ||
      call -H 'Content-Type: application/json' -d "$body" "$url/instance-operations/terminate"
    sleep "$nap"
  done
) </dev/null >/dev/null 2>&1 &
`

/** Leaves a process on the machine that terminates it at the deadline. */
export async function armSelfTermination(
  target: Target,
  { url, key, pace }: Account,
  { instance, deadline }: { instance: string; deadline: string },
  signal: AbortSignal,
): Promise<void> {
  const link = await connect(target, { signal })
  try {
    // It is told how long it has, since its clock may differ from this one.
    const seconds = Math.max(Math.ceil((Date.parse(deadline) - Date.now()) / 1000), 0)
    const body = JSON.stringify({ instance_ids: [instance] })
    const parameters = [url, userAgent(), encodeURIComponent(instance), body, String(seconds), String(10 * pace)]
    const { stdin, stdout, done } = await link.exec(['sh', '-c', SCRIPT, 'stepbook-self-terminate', ...parameters])
    stdin.end(`${key}\n`)
    stdout.resume()
    const { code, stderr } = await done
    if (code === 0) return
    throw new StepbookError(
      'no_self_terminate',
      `the machine cannot call Lambda Cloud with curl, and so could not end itself (${clip(stderr.trim(), 300)}).`,
    )
  } finally {
    link.close()
  }
}
