"""The values of `model_type` that transformers 5.27 can misread once they are quantized."""

CONV1D = ["gpt2", "openai-gpt", "imagegpt", "decision_transformer", "clvp"]

# transformers renames or splits these models' layers as it loads them, and loses their scales.
_LOST = "dinov2 ergo inkling_mm_model nomic_bert qianfan_ocr unlimited_ocr"
LOST_IN_EVERY_LAYOUT = tuple(_LOST.split())
LOST_IN_FINE_GRAINED = f"{_LOST} gte hrm_text jina_embeddings_v3 param2moe sarvam_moe".split()
LOST_IN_COMPRESSED_TENSORS = (
    f"{_LOST} axk2 deepseek_v4 exaone hy_v4 hy_v4_vl hyperclovax_vision_v2 ibert "
    "kimi_k25 llama4 llama4_text mistral_large4 ovis2_5 shieldgemma2"
).split()

# transformers renames these models' linear layers as it loads them, but does not rename them in
# compressed-tensors' `ignore` list. So it takes a layer that was left wide for a quantized one.
# `python tests/checkpoints/renamed_types.py` prints this list.
_RENAMED = """
altclip aria_text audio-spectrogram-transformer axk2 bailing_hybrid beit cohere_asr cohere_asr_v2
conditional_detr cosmos3_edge cosmos3_omni d_fine deepseek_ocr2 deepseek_v4 deformable_detr deit
detr dinov2 dinov2_with_registers dory dots3_note dots3_note_audio_encoder dots3_note_vision_encoder
ergo ernie4_5_vl_moe exaone gemma4_unified glm5_next glm5_next_text gradium_phonon_tts granitemoe
granitemoehybrid granitemoeshared gte hrm_text hunyuan_vl hy_v3 hy_v4 hy_v4_vl hy_v4_vl_text
hyperclovax_vision_v2 ijepa inkling2 inkling2_loop inkling2_loop_text inkling2_text inkling_mm_model
jina_embeddings_v3 kimi_k25 kimi_linear laguna lfm3 lfm3_vl_vision liquid_codec
llava_onevision1_5_vision lw_detr maskformer mimi_decoder mimi_encoder minicpm5_moe minimax
minimax_m2 minimax_m3_vl mistral_large4 mistral_large4_text mixtral molmo2 molmo2_text molmo3
molmo3_text molmo3_vision nemo_speechlm nemotron_h nemotron_h_omni nomic_bert ovis2_5 paddleocr_vl
param2moe phimoe pi0 pi05 pixio pp_doclayout_v2 pp_doclayout_v3 pp_doclayout_v4 qianfan_ocr radio
rf_detr rt_detr rt_detr_v2 sam3_tracker sam3_tracker_video sapiens2 sarvam_moe segformer
step3p5_vision step3p7 swin timesfm2_5 tipsv2 tipsv2_dpt tipsv2_text_model tipsv2_vision_model
ultrabert ultravbert unlimited_ocr vit vit_mae vit_msn vivit
"""
RENAMED_LAYERS = _RENAMED.split()
