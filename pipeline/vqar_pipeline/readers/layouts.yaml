# Published layouts that the usual column names do not settle. The first that fits is taken.
#   has       sets of columns, of which a file must have one whole
#   lacks     columns that it must not have
#   named     or else a pattern in the name of the file, folder or hub id
#   columns   by role, where the file has them. "" leaves a role out. `*` is any nested object
#   rule      how the set's answers are scored
#   lists     the answers are a list that is written as text
questions:
  - name: A-OKVQA
    has: [[direct_answers]]
    columns: {answer: direct_answers, choices: "", explanation: rationales}
    rule: aokvqa
    lists: true
  - name: A-OKVQA, multiple choice
    has: [[correct_choice_idx]]
    columns: {answer: correct_choice_idx, explanation: rationales}
  - name: DocVQA
    has: [[ucf_document_id], [doc_id, question_id, answers]]
    named: doc.?vqa
    rule: anls
  - name: InfographicVQA
    has: [[image_local_name], [operation/reasoning]]
    named: info(graphics?)?.?vqa
    columns: {image: image_local_name}
    rule: anls
  - name: ST-VQA
    has: [[set_name, file_path, answers]]
    named: (?<![a-z])st.?vqa
    columns: {image: file_path}
    rule: anls
  - name: ChartQA
    has: [[imgname, query, label], [human_or_machine]]
    named: chart.?qa
    rule: relaxed
  - name: GQA
    has: [[full_answer]]
    named: (?<![a-z])gqa(?![a-z])
    rule: exact
  - name: OCR-VQA
    named: ocr.?vqa
    rule: any
  - name: DAQUAR
    named: daquar
    rule: set
  - name: MathVista
    has: [[pid, question, query]]
    columns: {id: pid}

results:
  - name: lmms-eval
    has: [[doc_id, filtered_resps]]
    columns:
      prediction: filtered_resps
      id: [doc.question_id, doc.index, doc.id, "*.question_id", "*.index", "*.id"]
      question: [doc.question, input]
      position: doc_id
      target: target
  - name: LLaVA
    has: [[text, answer_id], [text, prompt]]
    lacks: &predictions [prediction, predicted_answer, pred, answer]
    columns: {prediction: text, question: prompt}
  - name: A-OKVQA
    has: [[direct_answer], [multiple_choice]]
    lacks: *predictions
    columns: {prediction: [direct_answer, multiple_choice], choice: multiple_choice}
