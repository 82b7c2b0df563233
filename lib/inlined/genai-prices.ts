export { calcPrice, type MatchLogic, type ModelPrice } from '@pydantic/genai-prices'
