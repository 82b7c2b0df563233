import fs from 'node:fs'
import { pathToFileURL } from 'node:url'
import { Refusal } from '../../errors.js'
import { digestOf, sha256 } from '../../formats/digest.js'
import { isUserCode } from './own-code.js'
import { aliasedFile, spellingOf } from './spellings.js'

/** By this a sweep tells the process of one of its runs which code it must find. */
export const DIGEST_VARIABLE = 'STEPBOOK_FLOW_DIGEST'

const IMPORT = /\b(?:from|import|require)\s*\(?\s*(['"`])([^'"`\n]+)\1/g
const RELATIVE = /^\.{1,2}(\/|$)/
const MAY_BE_ALIAS = /^(?!stepbook(\/|$))[\w@~#$][\w@~#$/.-]*$/

/** A hash of a flow's file and of all that it imports by relative paths or aliases. It holds when the project is moved. */
export function flowDigest(flow: string): string {
  const files = new Set([pathToFileURL(fs.realpathSync(flow)).href])
  const hashes: string[] = []
  for (const url of files) {
    const content = fs.readFileSync(new URL(url))
    hashes.push(sha256(content))
    for (const [, , specifier = ''] of content.toString().matchAll(IMPORT)) {
      const spelling = spellingIn(url, specifier)
      if (spelling !== undefined) files.add(pathToFileURL(fs.realpathSync(new URL(spelling, url))).href)
    }
  }
  return digestOf(hashes).slice(0, 16)
}

function spellingIn(url: string, specifier: string): string | undefined {
  if (RELATIVE.test(specifier)) return spellingOf(specifier, url)
  const aliased = MAY_BE_ALIAS.test(specifier) ? aliasedFile(specifier, url) : undefined
  return aliased !== undefined && isUserCode(aliased) ? aliased : undefined
}

/** Refuses a flow that has been edited while its sweep is going. */
export function assertFlowIs(digest: string, flow: string): void {
  if (flowDigest(flow) === digest) return
  throw new Refusal('flow_changed', 'the flow was edited while its sweep was going. Undo that, or start a new sweep.')
}

/** The same for a process that a sweep has started, once it has loaded the flow. Its own commands are not held to it. */
export function assertExpectedFlow(flow: string): void {
  const digest = process.env[DIGEST_VARIABLE]
  if (digest === undefined) return
  Reflect.deleteProperty(process.env, DIGEST_VARIABLE)
  assertFlowIs(digest, flow)
}
