import { z } from 'zod'
import { Refusal } from '../../errors.js'

const S3_URL = /^s3:\/\/([a-z0-9][\w.-]{1,253}[a-z0-9])(?:\/(.*))?$/i
const REGION = /^[\w-]+$/
const KEY = /^[ -~]+$/

/** Where a mirror is, and the keys to it. It is plain data, so that it can be sent to another machine. */
export const mirrorAccessSchema = z.object({
  /** `s3://BUCKET/PREFIX` */
  url: z.string().refine((url) => partsOf(url) !== undefined),
  /** The address of a store other than AWS. */
  endpoint: z.string().refine(isEndpoint).optional(),
  region: z.string().regex(REGION),
  accessKeyId: z.string().regex(KEY),
  secretAccessKey: z.string().regex(KEY),
  sessionToken: z.string().regex(KEY).optional(),
})

export type MirrorAccess = z.infer<typeof mirrorAccessSchema>

/** Reads the access to a mirror from the usual `AWS_*` variables. No refusal quotes a value, which may be a secret. */
export function mirrorAccess(url: string, env: NodeJS.ProcessEnv = process.env): MirrorAccess {
  if (!partsOf(url)) throw badUrl()
  const setting = (names: string[], isValid: (value: string) => boolean, advice: string): string | undefined => {
    for (const name of names) {
      const value = env[name]?.trim()
      if (!value) continue
      if (isValid(value)) return value
      throw new Refusal('bad_mirror', `${name} is not usable for the mirror ${url}. ${advice}`)
    }
    return undefined
  }
  const key = (name: string): string | undefined =>
    setting([name], (value) => KEY.test(value), 'It holds a line break or another odd character. Copy it again.')

  const accessKeyId = key('AWS_ACCESS_KEY_ID')
  const secretAccessKey = key('AWS_SECRET_ACCESS_KEY')
  if (!accessKeyId || !secretAccessKey) {
    const missing = ['AWS_ACCESS_KEY_ID', 'AWS_SECRET_ACCESS_KEY'].filter((name) => !key(name))
    throw new Refusal('missing_key', `The mirror ${url} needs a key to its bucket. Set ${missing.join(' and ')}.`)
  }
  const sessionToken = key('AWS_SESSION_TOKEN')
  const region = setting(['AWS_REGION', 'AWS_DEFAULT_REGION'], (value) => REGION.test(value), 'Write it as eu-west-1.')
  const endpoint = setting(
    ['AWS_ENDPOINT_URL_S3', 'AWS_ENDPOINT_URL'],
    isEndpoint,
    'Write it as https://HOST or https://HOST:PORT, with no key in it.',
  )
  return {
    url,
    ...(endpoint && { endpoint }),
    region: region ?? 'us-east-1',
    accessKeyId,
    secretAccessKey,
    ...(sessionToken && { sessionToken }),
  }
}

interface BucketAddress {
  bucket: string
  /** The URL of the bucket, with no slash at its end. */
  base: string
  /** The folders of the prefix. */
  folders: string[]
}

export function addressOf({ url, endpoint, region }: MirrorAccess): BucketAddress {
  const parts = partsOf(url)
  if (!parts) throw badUrl()
  if (endpoint) return { ...parts, base: `${endpoint.replace(/\/+$/, '')}/${parts.bucket}` }
  const host = `s3.${region}.amazonaws.com${region.startsWith('cn-') ? '.cn' : ''}`
  // The certificate of AWS covers one label before the host, so a name with a dot goes in the path.
  const isLabel = /^[a-z0-9-]{3,63}$/.test(parts.bucket)
  return { ...parts, base: isLabel ? `https://${parts.bucket}.${host}` : `https://${host}/${parts.bucket}` }
}

function partsOf(url: string): Omit<BucketAddress, 'base'> | undefined {
  const [, bucket, prefix = ''] = S3_URL.exec(url) ?? []
  const folders = prefix.split('/').filter(Boolean)
  return bucket && !folders.some((folder) => /^\.\.?$|[\p{Cc}\p{Cs}]/u.test(folder)) ? { bucket, folders } : undefined
}

function isEndpoint(text: string): boolean {
  return /^https?:\/\/[^\s@?#]+$/i.test(text) && URL.canParse(text)
}

function badUrl(): Refusal {
  return new Refusal(
    'bad_mirror',
    'A mirror is written as s3://BUCKET/PREFIX, with no "." or ".." in the prefix. For a store other than AWS, put ' +
      'its address in AWS_ENDPOINT_URL_S3.',
  )
}
