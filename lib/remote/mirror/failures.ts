import { Refusal, StepbookError } from '../../errors.js'
import type { S3Response } from './transport.js'

const TRANSIENT = /^(RequestTimeout|IncompleteBody|BadDigest|XAmzContentSHA256Mismatch|OperationAborted)$/
const BAD_KEYS = /^(InvalidAccessKeyId|SignatureDoesNotMatch|ExpiredToken|InvalidToken|TokenRefreshRequired)$/

/** S3's name for what went wrong. The rest of its answer is never shown, since it can quote the session token. */
export function s3CodeOf({ body }: S3Response): string {
  return /<Code>([\w.]{1,64})<\/Code>/.exec(body.toString())?.[1] ?? ''
}

/** A transient failure is `mirror_failed`. One that a person has to fix is a refusal. */
export function failureOf(mirror: string, response: S3Response): StepbookError {
  const { status, headers } = response
  const code = s3CodeOf(response)
  const said = `The mirror ${mirror} answered HTTP ${status}${code && ` (${code})`}.`
  const refusal = (reason: string, advice: string): Refusal => new Refusal(reason, `${said} ${advice}`)

  if (status === 501) return refusal('mirror_unsafe', 'Use a store that has conditional writes, such as S3 or R2.')
  if (status >= 500 || [408, 409, 429].includes(status) || TRANSIENT.test(code)) {
    return new StepbookError('mirror_failed', `${said} Try again later.`)
  }
  if (code === 'NoSuchBucket') return refusal('no_bucket', 'Create the bucket, or correct its name.')
  if (code === 'RequestTimeTooSkewed') return refusal('mirror_denied', 'Set the clock of this machine.')
  if (BAD_KEYS.test(code)) {
    return refusal('mirror_denied', 'Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN.')
  }
  if (status === 401 || status === 403) {
    return refusal('mirror_denied', 'The key in AWS_ACCESS_KEY_ID must be allowed to list, get, put and delete there.')
  }
  const region = /^[\w-]+$/.exec(String(headers['x-amz-bucket-region'] ?? ''))?.[0]
  const advice = region ? `The bucket's AWS_REGION is ${region}.` : 'Check AWS_REGION and AWS_ENDPOINT_URL_S3.'
  const redirects = status >= 300 && status < 400
  return refusal('bad_mirror', redirects ? `Redirects are not followed, since the run would go too. ${advice}` : advice)
}
