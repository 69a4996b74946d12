"""The zoo's models, each with two different inputs of one shape."""

import math
from functools import partial

import torch
import torch.nn.functional as F
import torchvision
import transformers
from sklearn.datasets import load_sample_images
from torch import nn

from benchmarks.networks import Detector
from benchmarks.workloads import FirstOutput, diffusion_decoder, diffusion_unet, image, vary_batch_norms

transformers.logging.disable_progress_bar()

TEXTS = (
    ["The ferry left the harbour an hour late, because fog had settled over the strait.", "Nobody minded."],
    ["Whisk the eggs with the sugar.", "Compilers turn programs that people can read into ones that machines can run."],
)


def tokens(name, texts, length):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    batch = tokenizer(texts, padding="max_length", max_length=length, truncation=True, return_tensors="pt")
    return batch["input_ids"], batch["attention_mask"]


def pretrained(kind, name, *keywords):
    model = getattr(transformers, kind).from_pretrained(name, dtype=torch.float32)
    model.config.use_cache = False
    return FirstOutput(model, *keywords)


def text_model(kind, name):
    return pretrained(kind, name, "input_ids", "attention_mask"), [tokens(name, texts, 21) for texts in TEXTS]


def translator(name):
    model = pretrained("AutoModelForSeq2SeqLM", name, "input_ids", "attention_mask", "decoder_input_ids")
    answers = (["Die Fähre verließ den Hafen", "Niemand hatte etwas dagegen"], ["Die Eier mit dem Zucker", "Compiler"])
    sources = (tokens(name, [f"translate English to German: {text}" for text in texts], 29) for texts in TEXTS)
    starts = (F.pad(tokens(name, texts, 6)[0], (1, 0), value=model.model.config.pad_token_id) for texts in answers)
    return model, [(*source, start) for source, start in zip(sources, starts, strict=True)]


def vowels(pitch, seconds, rate=16000):
    """A voice-like sound: harmonics of a gliding pitch, under a moving formant, in syllables."""
    time = torch.arange(seconds * rate) / rate
    phase, formant = math.tau * pitch * (time + 0.02 * time**2), 900 + 500 * (5 * time).sin()
    harmonics = sum((n * phase).sin() * (-(((n * pitch - formant) / 400) ** 2)).exp() for n in range(1, 20))
    return (0.1 * harmonics * (9 * time).sin().relu() + 0.002 * torch.randn_like(time)).numpy()


def recordings():
    """Two batches, each of one sound at four volumes.

    Most of Whisper's rounding error is one offset to all the logits of a token. So the error for a single sound is
    anywhere from 0.01 to 0.04 in bfloat16, eager's too, and it takes several to compare the two.
    """
    return [[sound * volume for volume in (1, 0.9, 0.8, 0.7)] for sound in (vowels(120, 3), vowels(310, 20))]


def transcriber(name):
    model = pretrained("AutoModelForSpeechSeq2Seq", name, "input_features", "decoder_input_ids")
    processor = transformers.AutoProcessor.from_pretrained(name)
    prompt = processor.tokenizer(" Ah, ah, ah", return_tensors="pt")["input_ids"]
    heard = (processor(sounds, sampling_rate=16000, return_tensors="pt")["input_features"] for sounds in recordings())
    return model, [(features, prompt.repeat(len(features), 1)) for features in heard]


class FromRawSound(nn.Module):
    """Whisper behind its log-mel front end, which keeps its tables and its arithmetic in float32."""

    def __init__(self, whisper, extractor):
        super().__init__()
        self.model, self.hop = whisper.model, extractor.hop_length
        self.window, self.bands = torch.hann_window(extractor.n_fft), torch.tensor(extractor.mel_filters.T).float()

    def forward(self, sound, prompt):
        spectrum = torch.stft(sound.float(), len(self.window), self.hop, window=self.window, return_complex=True)
        levels = (self.bands @ spectrum[..., :-1].abs().square()).clamp(min=1e-10).log10()
        features = (torch.maximum(levels, levels.max() - 8) + 4) / 4
        return self.model(features.to(self.model.dtype), decoder_input_ids=prompt).logits


def raw_transcriber(name):
    whisper, ((_, prompt), _) = transcriber(name)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    sounds = (torch.stack([torch.tensor(sound) for sound in batch]) for batch in recordings())
    return FromRawSound(whisper, extractor), [(F.pad(x, (0, extractor.n_samples - x.shape[1])), prompt) for x in sounds]


def listener(name):
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    heard = (extractor(sound, sampling_rate=16000, return_tensors="pt") for sound in (vowels(120, 3), vowels(310, 3)))
    return pretrained("AutoModelForCTC", name, "input_values"), [(batch["input_values"],) for batch in heard]


def photo_model(kind, name, **settings):
    processor = transformers.AutoImageProcessor.from_pretrained(name, **settings)
    photos = (processor(photo.copy(), return_tensors="pt") for photo in load_sample_images().images)
    return pretrained(kind, name, "pixel_values"), [(batch["pixel_values"],) for batch in photos]


def with_random_weights(build, slope=0.0):
    """As torchvision draws them, a depthwise convolution's weights are so small that the image fades away."""
    model = build()
    for conv in model.modules():
        if isinstance(conv, nn.Conv2d):
            nn.init.kaiming_normal_(conv.weight, slope)
    return vary_batch_norms(model), [(image(),), (image(),)]


class UNet(nn.Module):
    """Its levels go up by each of the three usual means."""

    def __init__(self, widths=(16, 32, 64, 128)):
        super().__init__()

        def block(given, made):
            convs = (nn.Conv2d(channels, made, 3, padding=1, bias=False) for channels in (given, made))
            return nn.Sequential(*(layer for conv in convs for layer in (conv, nn.BatchNorm2d(made), nn.ReLU())))

        self.down = nn.ModuleList(map(block, (3, *widths), widths))
        self.up = nn.ModuleList(block(a + b, b) for a, b in zip(widths[::-1], widths[-2::-1], strict=False))
        resizes = (nn.Upsample(scale_factor=2, mode=mode) for mode in ("bilinear", "nearest"))
        self.grow = nn.ModuleList([nn.ConvTranspose2d(widths[-1], widths[-1], 2, 2), *resizes])
        self.head = nn.Conv2d(widths[0], 5, 1)

    def forward(self, x):
        skipped = [x := self.down[0](x)]
        for block in self.down[1:]:
            skipped.append(x := block(F.max_pool2d(x, 2)))
        for grow, block, skip in zip(self.grow, self.up, skipped[-2::-1], strict=True):
            x = block(torch.cat([grow(x), skip], 1))
        return self.head(x)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(256, 48), nn.Linear(200, 17)
        self.lstm = nn.LSTM(48, 100, 2, batch_first=True, bidirectional=True)

    def forward(self, letters):
        return self.head(self.lstm(self.embed(letters))[0])


def tagger():
    return Tagger(), [(torch.tensor([list(text.encode()[:14]) for text in texts]),) for texts in TEXTS]


def denoiser():
    """Its heads have 8 and 12 elements."""
    examples = [(torch.randn(2, 4, 24, 24), torch.tensor([step] * 2), torch.randn(2, 11, 48)) for step in (900, 20)]
    return diffusion_unet((64, 96), 48), examples


def image_decoder():
    return diffusion_decoder((32, 64, 64)), [(torch.randn(1, 4, 20, 12),) for _ in range(2)]


_ON_THE_HUB = {
    "google-bert/bert-base-uncased": partial(text_model, "AutoModel"),
    "FacebookAI/roberta-base": partial(text_model, "AutoModelForMaskedLM"),
    "distilbert/distilgpt2": partial(text_model, "AutoModelForCausalLM"),
    "HuggingFaceTB/SmolLM2-135M-Instruct": partial(text_model, "AutoModelForCausalLM"),
    "google-t5/t5-small": translator,
    "openai/whisper-tiny": transcriber,
    "google/vit-base-patch16-224": partial(photo_model, "AutoModelForImageClassification"),
    "facebook/dinov2-small": partial(photo_model, "AutoModel"),
    "microsoft/resnet-50": partial(photo_model, "AutoModelForImageClassification"),
    "facebook/detr-resnet-50": partial(
        photo_model, "AutoModelForObjectDetection", size={"shortest_edge": 427, "longest_edge": 640}
    ),
    "facebook/wav2vec2-base-960h": listener,
}
# A slope shrinks the weights of a network that would otherwise saturate, whatever its input.
_SLOPES = {"mobilenet_v2": 0.6, "mobilenet_v3_small": 0.4}
_TORCHVISION = (*_SLOPES, "densenet121", "efficientnet_b0", "swin_t", "convnext_tiny")

PRETRAINED = {name.partition("/")[2]: partial(load, name) for name, load in _ON_THE_HUB.items()}
MODELS = {
    **PRETRAINED,
    **{
        name: partial(with_random_weights, getattr(torchvision.models, name), _SLOPES.get(name, 0))
        for name in _TORCHVISION
    },
    "whisper-from-sound": partial(raw_transcriber, "openai/whisper-tiny"),
    "unet": partial(with_random_weights, UNet),
    "detector": partial(with_random_weights, Detector),
    "diffusion-unet": denoiser,
    "diffusion-decoder": image_decoder,
    "lstm": tagger,
}
