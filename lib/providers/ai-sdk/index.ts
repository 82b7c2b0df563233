// Models of Vercel's AI SDK, through the interface that its providers implement. Nothing is imported from it.
export { fromAiSdk, isAiSdkModel, nameOfAiSdkModel, type AiSdkModel } from './model.js'
