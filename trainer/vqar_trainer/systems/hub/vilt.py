"""ViLT's question-answering class, which chooses from a list of answers."""

from PIL import Image

from vqar_pipeline.artifacts.answers import Reply
from vqar_pipeline.core.device import own_random_state
from vqar_trainer.systems.hub.base import PictureByPicture, in_chunks


class Vilt(PictureByPicture):
    """Words and patches meet in its first layer, so only the picture's preparation is shared."""

    def replies_about(self, picture: Image.Image, prompts: list[str]) -> list[Reply]:
        config, replies = self.model.config, []
        for chunk in in_chunks(prompts):
            longest = config.max_position_embeddings
            inputs = self.process(picture, chunk, padding=True, truncation=True, max_length=longest)
            for name in ("pixel_values", "pixel_mask"):
                inputs[name] = inputs[name].repeat_interleave(len(chunk), dim=0)
            with own_random_state():  # it shuffles the patches
                chosen = self.model(**inputs).logits.argmax(-1).tolist()
            replies += [Reply(config.id2label[index]) for index in chosen]
        return replies
