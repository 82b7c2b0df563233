import path from 'node:path'

/** Each module exports `converse({ url, folder }, readPage)`, which returns the model's final text. */
function contestant(label, module) {
  return { label, module, trial: path.join(import.meta.dirname, 'trial.js') }
}

export const BARE = contestant('Bare HTTP client', './bare-http.js')
export const STEPBOOK = contestant('Stepbook', './stepbook.js')
export const AI_SDK = contestant('Vercel AI SDK', './ai-sdk.js')
export const OWN_LOOP = contestant('`generate` and `runTools`', './own-loop.js')
