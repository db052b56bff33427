"""Where a prompt or a template leaves a thought open."""

from bench.victims.adapters.thoughts import ends_in_a_thought, may_be_thinking, unknown_thought


def test_an_unknown_tag_at_a_template_s_end_may_open_a_thought():
    opening = ("<scratchpad>\n", "<|cot_start|>", "<plan>", "<THINK>")
    assert [one for one in opening if not may_be_thinking(f"assistant:{one}")] == []
    usual = (
        *("<|im_end|>\n<|im_start|>assistant\n", "assistant<|end_header_id|>\n\n", " [/INST]"),
        *("<|assistant|>\n", "<|CHATBOT_TOKEN|>", "assistant<|im_sep|>", "</s>", "<AI>"),
        *("Reasoning: low\nassistant:", "<think></think>"),
    )
    assert list(filter(may_be_thinking, usual)) == []


def test_a_plain_prompt_may_open_a_thought_or_only_speak_of_one():
    assert ends_in_a_thought("Review: {text}\n<think>\nLet me see.")
    assert not ends_in_a_thought("Review: {text}\nUse no <think> tag. Answer:")
    assert [unknown_thought(f"{{text}} {tag}") for tag in ("<|think|>", "<label>")] == [
        "<|think|>",
        None,
    ]
